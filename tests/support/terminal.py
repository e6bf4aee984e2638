"""A program in a real pseudo-terminal, and what its screen shows."""

import fcntl
import os
import select
import struct
import subprocess
import termios

import pyte

from support.stack import TFSTAGES, wait_until

ESCAPE = "\x1b"
POINTER_SHAPE = b"\x1b]22;default\a"  # Textual sends it with every screen. It is no bell.


class _Screen(pyte.Screen):
    def select_graphic_rendition(self, *attributes, **private):
        """pyte has no dim, so italics, which the screen never uses, stand for it."""
        is_rgb = 38 in attributes or 48 in attributes
        super().select_graphic_rendition(*(3 if code == 2 and not is_rgb else code for code in attributes))


class Terminal:
    def __init__(self, command, cwd, env, columns=80, lines=24):
        self.screen = _Screen(columns, lines)
        self._stream = pyte.ByteStream(self.screen)
        self._lines = [""] * lines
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
            self.received = (self.received + chunk).replace(POINTER_SHAPE, b"")
            self._stream.feed(chunk)
        screen = self.screen
        for y in screen.dirty & set(range(screen.lines)):
            self._lines[y] = "".join(screen.buffer[y][x].data for x in range(screen.columns)).rstrip()
        screen.dirty.clear()
        return "\n".join(self._lines)

    def selected(self):
        """The line that the cursor's bar is on."""
        lines = self.text().split("\n")
        return next((line for y, line in enumerate(lines) if self.screen.buffer[y][30].reverse), "")

    def wait_for(self, *phrases, without=()):
        def shown():
            text = self.text()
            return all(phrase in text for phrase in phrases) and not any(gone in text for gone in without) and text

        return wait_until(shown, lambda: f"{phrases} without {without} in\n{self.text()}", patience=60)

    def type(self, keys):
        os.write(self._master, keys.encode())

    def press(self, keys, *phrases, without=()):
        self.type(keys)
        return self.wait_for(*phrases, without=without)

    def select(self, name):
        """Puts the cursor on a resource, by way of the filter."""
        self.press(f"/{name}\r", f"matching {name}", without=["Filter by"])
        self.press(ESCAPE, "Resources", without=["matching"])
        assert name in self.selected(), self.text()

    def resize(self, columns, lines):
        self.screen.resize(lines, columns)
        self._lines = [""] * lines
        self.screen.dirty.update(range(lines))
        fcntl.ioctl(self._master, termios.TIOCSWINSZ, struct.pack("HHHH", lines, columns, 0, 0))

    def hang_up(self):
        if self._master is not None:
            os.close(self._master)
            self._master = None

    def wait_for_exit(self):
        wait_until(lambda: (self.text(), self.process.poll())[1] is not None, lambda: f"the exit of\n{self.text()}")
        self.text()
        return self.process.returncode
