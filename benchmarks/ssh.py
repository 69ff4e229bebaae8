"""The slow-link benchmark through a real sshd on 127.0.0.1 with temporary keys, with and without tmux."""

import getpass
import os
import shlex
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from benchmarks.slow_link import report_training_responsiveness
from tests.terminal import HILLCAR_COMMAND, PseudoTerminal


def find_free_port():
    with socket.socket() as probe_socket:
        probe_socket.bind(("127.0.0.1", 0))
        return probe_socket.getsockname()[1]


@contextmanager
def run_ssh_server(directory):
    """Start sshd with its files in `directory`, and yield the client's command."""
    port = find_free_port()
    for key_name in ("host", "user"):
        subprocess.run(
            ["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", directory / key_name], check=True
        )
    (directory / "known_hosts").write_text(f"[127.0.0.1]:{port} {(directory / 'host.pub').read_text()}")
    (directory / "config").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {directory}/host\nAuthorizedKeysFile {directory}/user.pub\n"
        "PasswordAuthentication no\nKbdInteractiveAuthentication no\nStrictModes no\nPidFile none\n"
    )
    client_command = ["ssh", "-t", "-F", "none", "-p", str(port), "-i", str(directory / "user")]
    client_command += ["-o", f"UserKnownHostsFile={directory}/known_hosts", f"{getpass.getuser()}@127.0.0.1"]

    sshd_path = shutil.which("sshd", path=f"{os.defpath}:/usr/sbin")
    server = subprocess.Popen([sshd_path, "-D", "-f", directory / "config"])
    try:
        time.sleep(1)
        yield client_command
    finally:
        time.sleep(2)  # The last app is still saving its run.
        server.terminate()
        server.wait()


def main():
    with tempfile.TemporaryDirectory() as directory, run_ssh_server(Path(directory)) as client_command:
        environment = f"LANG=C.UTF-8 XDG_STATE_HOME={directory} XDG_CONFIG_HOME={directory}"
        tmux_command = f"tmux -u -S {directory}/tmux -f /dev/null set -g status off \\;"
        tmux_command += " set -g exit-unattached on \\; new"
        for label, wrapper_command in (("ssh", ""), ("ssh and tmux", tmux_command)):
            remote_command = f"{environment} {wrapper_command} {shlex.join(HILLCAR_COMMAND)}"
            for kbit in (None, 1000, 256):
                terminal = PseudoTerminal(remote_command, command=client_command, kbit=kbit)
                terminal.wait_until("help")
                terminal.transfer_data_for(3)
                bandwidth = f"{kbit} kbit/s" if kbit else "full speed"
                report_training_responsiveness(f"{label}, {bandwidth}", terminal)
