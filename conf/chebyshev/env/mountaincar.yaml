name: mountaincar
gym_id: MountainCarContinuous-v0
starts: 100 # evenly spaced in [-0.6, -0.4]
degree: 3
seeds: [0, 123, 246, 369, 492, 615, 738, 861, 984, 1107, 1230, 1353, 1476, 1599, 1722,
        1845, 1968, 2091, 2214, 2337]
cohorts: 50
