"""A cluster that admits anyone would let an outside proposer out of its confinement."""

import pytest

import momha


def test_an_outside_proposer_is_refused_beside_a_cluster_without_a_token(optimize, server, monkeypatch):
    def join(address):
        raise momha.InputError("would join")

    monkeypatch.setattr("momha.sandbox.ray.connection._join", join)
    monkeypatch.delenv("RAY_AUTH_MODE", raising=False)
    with pytest.raises(momha.InputError, match="RAY_AUTH_MODE=token"):
        optimize(proposer="command:true", ray="auto")
    assert not server.seen
    with pytest.raises(momha.InputError, match=r"would join|needs the extra"):
        optimize(proposer="playbook", ray="auto")
