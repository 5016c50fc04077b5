# The numerical audit of Theorem 2.4: the cheapest control that L-BFGS finds for each start.
defaults: [/least_effort_schema@_here_, _self_]
name: least_effort
guesses: 3 # for each direction of the first push
iterations: 100 # of L-BFGS, in each round
