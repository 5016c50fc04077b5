name: pendulum
gym_id: Pendulum-v1
starts: 50 # angles in [-pi, pi], times as many angular velocities in [-1, 1]
degree: 6
seeds: [0, 123, 246, 369, 492, 615, 738, 861, 984, 1107, 1230, 1353, 1476, 1599, 1722,
        1845, 1968, 2091, 2214, 2337, 2460, 2583, 2706, 2829, 2952, 3075, 3198, 3321, 3444, 3567]
cohorts: 10
