# The two-phase Mountain Car policy: c1 until the car has reached the wall, and c2 after.
defaults: [/analytic_schema@_here_, _self_]
name: analytic
c1: 4.3346
c2: 4.8358
