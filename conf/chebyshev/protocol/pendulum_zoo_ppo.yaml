# @package algo
weights: ppo/Pendulum-v1_1/Pendulum-v1.zip
weights_sha256: c09e61dbf45ef98ad5f8a615b430144f5b1e7233f97ec304aba079920996eb17
