defaults: [bandit_schema, _self_]
planned_seeds: [0, 1, 2, 3, 4]
