# @package algo
weights: tqc/Pendulum-v1_1/Pendulum-v1.zip
weights_sha256: b393e819b74e7060007fa84c5b8eab3851debb3368591d66478e9d199f6c2be3
