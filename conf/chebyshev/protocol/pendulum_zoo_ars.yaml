# @package algo
weights: ars/Pendulum-v1_1/Pendulum-v1.zip
weights_sha256: 708672cdc524b34eb566ea7ca240c45464e8c65421429a55f775aaaed19bc11d
statistics: ars/Pendulum-v1_1/Pendulum-v1/vecnormalize.pkl
statistics_sha256: c860746e6482ecf5f45fe93d4f547a531f4a9a7f60d63b670dc6078e3b7922fc
normalise_first_observation: false # as the authors evaluated it
