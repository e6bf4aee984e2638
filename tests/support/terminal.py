"""A program in a real pseudo-terminal, and what its screen shows."""

import fcntl
import os
import select
import struct
import subprocess
import termios

import pyte

from support.stack import TFSTAGES, wait_until


class Terminal:
    def __init__(self, command, cwd, env, columns=80, lines=24):
        self._screen = pyte.Screen(columns, lines)
        self._stream = pyte.ByteStream(self._screen)
        self.received = b""
        self._master, slave = os.openpty()
        fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("HHHH", lines, columns, 0, 0))
        self.process = subprocess.Popen(
            command,
            cwd=cwd,
            env=env,
            stdin=slave,
            stdout=slave,
            stderr=slave,
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )
        os.close(slave)

    @classmethod
    def of(cls, stack, *arguments, env=None, **size):
        return cls([TFSTAGES, *arguments], stack.root, stack.env | (env or {}), **size)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.hang_up()
        self.process.kill()
        self.process.wait()

    def text(self):
        while self._master is not None and select.select([self._master], [], [], 0)[0]:
            try:
                chunk = os.read(self._master, 65536)
            except OSError:
                break
            if not chunk:
                break
            self.received += chunk
            self._stream.feed(chunk)
        return "\n".join(line.rstrip() for line in self._screen.display)

    def wait_for(self, *phrases, without=()):
        def shown():
            text = self.text()
            return all(phrase in text for phrase in phrases) and not any(gone in text for gone in without) and text

        return wait_until(shown, lambda: f"{phrases} without {without} in\n{self.text()}", patience=60)

    def type(self, keys):
        os.write(self._master, keys.encode())

    def resize(self, columns, lines):
        self._screen.resize(lines, columns)
        fcntl.ioctl(self._master, termios.TIOCSWINSZ, struct.pack("HHHH", lines, columns, 0, 0))

    def hang_up(self):
        if self._master is not None:
            os.close(self._master)
            self._master = None

    def wait_for_exit(self):
        wait_until(lambda: (self.text(), self.process.poll())[1] is not None, lambda: f"the exit of\n{self.text()}")
        self.text()
        return self.process.returncode
