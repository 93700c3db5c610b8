from tests.delivery import chaos
from tests.delivery.events import links, stored


def test_nothing_is_lost_or_doubled_by_errors_an_outage_and_kills(lineage_emulator, spool):
    kills = chaos.run(240, senders=4, replayers=2, stop=lineage_emulator.stop, start=lineage_emulator.start)
    assert kills > 0
    assert (lineage_emulator.links(), lineage_emulator.accepted_events) == (links(*range(240)), 240)
    assert not stored(spool)
