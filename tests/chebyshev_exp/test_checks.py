import pytest

from constructed import plan
from replab.launchers.model.errors import InputError


@pytest.mark.parametrize(
    "overrides",
    [
        "algo.name=ch_reinforce",
        "algo.name=analytic",
        "algo=analytic algo.name=least_effort",
        "algo=ch_ppo algo.name=zoo_ppo",
        "algo=zoo_ars algo.name=zoo_ppo",
        "algo=zoo_ars algo.network=ppo",
        "algo=zoo_sac algo.normalise_first_observation=false",
        "env=pendulum algo=zoo_sac algo.name=zoo_tqc",
        "algo=zoo_tqc",
        "algo=mlp_ars algo.name=ch_ars",
        "algo=mlp_ars algo.hidden=[0]",
        "algo=mlp_ars algo.hidden=[2000,2000]",
        "algo.normalise=none",
        "env=cartpole engine=sb3 algo=ch_reinforce",
        "env=cartpole engine=sb3 algo=ch_ppo algo.initial_log_sigma=1",
    ],
)
def test_a_setting_that_cannot_be_honoured_is_refused_by_name(overrides):
    with pytest.raises(InputError, match=overrides.split()[-1].partition("[")[0]):
        plan("chebyshev", *overrides.split())
