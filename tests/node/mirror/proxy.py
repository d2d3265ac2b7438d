"""A real HAProxy, with the config that the manual shows."""

import os
import re
import shutil
import subprocess
from contextlib import contextmanager

from tests.support.postgres import free_port, is_listening, wait_for
from tests.support.vectors import ROOT

HAPROXY = shutil.which("haproxy", path=f"{os.environ['PATH']}:/usr/sbin")


def manual_config(tls=False):
    """The manual's first block, with the `server` lines of its second if the nodes speak TLS."""
    manual = (ROOT / "docs/mirror.md").read_text()
    plain, tls_servers = re.findall(r"(?s)```haproxy\n(.*?)```", manual)
    return re.sub(r"(?m)^ +server .*\n", "", plain) + tls_servers if tls else plain


@contextmanager
def running_haproxy(directory, config, node_ports):
    """Yields the proxy's URL. Only the config's addresses are changed, each to one on loopback."""
    port = free_port()
    for theirs, ours in {
        "10.0.0.1:7711": f"127.0.0.1:{node_ports[0]}",
        "10.0.0.2:7711": f"127.0.0.1:{node_ports[1]}",
        "bind :80": f"bind 127.0.0.1:{port}",
    }.items():
        assert theirs in config
        config = config.replace(theirs, ours)
    (directory / "haproxy.cfg").write_text(config)
    with (
        (log := directory / "haproxy.log").open("w") as output,
        subprocess.Popen(
            [HAPROXY, "-db", "-f", "haproxy.cfg"], cwd=directory, stderr=output
        ) as ran,
    ):
        try:
            wait_for(lambda: is_listening(port) or ran.poll() is not None, "HAProxy to start")
            assert ran.poll() is None, log.read_text()
            yield f"http://127.0.0.1:{port}"
        finally:
            ran.kill()
