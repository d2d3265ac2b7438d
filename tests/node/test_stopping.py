import os

from tests.support.commands import finish


def test_a_node_whose_input_is_closed_from_the_start_stops_cleanly(commands):
    line = "lull-node start --dev --data chain --listen 127.0.0.1:0 --stop-with-stdin"
    assert finish(commands.spawn(line, preexec_fn=lambda: os.close(0))).code == 0
