defaults: [faults_schema, _self_]
planned_seeds: [0, 1, 2, 3]
