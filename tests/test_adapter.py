import pytest

import marl_envs as me


@pytest.mark.parametrize("name", ["_step", "_reset", "_check"])
def test_an_adapter_cannot_take_a_name_that_env_uses(name):
    with pytest.raises(TypeError, match=f"Clashing defines {name}, which Env uses"):
        type("Clashing", (me.Adapter,), {name: lambda self: None})
