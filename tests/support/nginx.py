"""A real nginx on loopback, with the block that the manual shows."""

import re
import socket
import subprocess
from contextlib import contextmanager, suppress

from support import needs
from support.commands import wait_until

_CONFIGURATION = """
daemon off;
master_process off;
pid nginx.pid;
events {{}}
http {{
    access_log off;
    client_body_temp_path body;
    proxy_temp_path proxy;
    fastcgi_temp_path fastcgi;
    uwsgi_temp_path uwsgi;
    scgi_temp_path scgi;
    server {{
        listen 127.0.0.1:{port};
        root nothing;
        {block}
    }}
}}
"""


def manuals_block(dashboard):
    """Return the block of docs/dashboard.md, for a dashboard at a given address."""
    manual = (needs.REPOSITORY / "docs/dashboard.md").read_text()
    (block,) = re.findall(r"```nginx\n(.*?)```", manual, re.DOTALL)
    assert "http://127.0.0.1:8501" in block
    return block.replace("http://127.0.0.1:8501", dashboard)


@contextmanager
def serving(folder, port, block):
    """Yield the address of an nginx that keeps all its files in `folder`."""
    program = needs.program("nginx", "nginx-light")
    (prefix := folder / f"nginx-{port}").mkdir()
    (prefix / "nginx.conf").write_text(_CONFIGURATION.format(port=port, block=block))

    def listening():
        assert server.poll() is None, "nginx has ended"
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    with subprocess.Popen([program, "-p", prefix, "-c", "nginx.conf", "-e", "stderr"]) as server:
        try:
            wait_until(listening)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.terminate()
