# @package _global_
# 3 on Mountain Car and 6 on Pendulum. Any integer works too: degree=4.
degree: ${env.degree}
