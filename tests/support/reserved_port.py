"""A loopback port that this process owns and that refuses connections, for commands that must not send a request."""

import socket

_SOCKET = socket.socket()
_SOCKET.bind(("127.0.0.1", 0))


def split_command(line):
    """Split on spaces, with the options of an endpoint on that port in place of the word SERVER."""
    return line.replace("SERVER", f"--base-url http://127.0.0.1:{_SOCKET.getsockname()[1]}/v1 --http-retries 0").split()
