from node.consensus.clock import Clock


async def test_a_wall_clock_that_is_set_back_does_not_freeze_time(mock_clock):
    wall = [1000.0]
    clock = Clock(lambda: wall[0])
    assert clock.stamp_block() == 1_000_000
    wall[0] = 5.0
    for _ in range(1000):
        mock_clock.jump(0.0003)
        stamped = clock.stamp_block()
    assert stamped == 1_000_300


async def test_time_follows_the_wall_forward_and_never_falls_below_the_last_block(mock_clock):
    wall = [50.0]
    clock = Clock(lambda: wall[0])
    clock.restart(last_block_ms=90_000, offset_ms=0)
    mock_clock.jump(1)
    assert clock.now_ms() == 91_000
    wall[0] = 200.0
    assert clock.now_ms() == 200_000
