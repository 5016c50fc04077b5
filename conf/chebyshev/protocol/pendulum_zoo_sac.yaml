# @package algo
weights: sac/Pendulum-v1_1/Pendulum-v1.zip
weights_sha256: 2db35a1adf90a69633940e71bad1f481edc75208342d9fa18509f418fadaa51c
