"""math-verify in a process of its own.

Its timeouts are signals, which fail off the main thread and cannot stop 9^9^9^9 inside one C call. A process
can always be stopped. execnet runs this file in it, so the file imports nothing from the package. A pool from
`multiprocessing` would not do: it runs the user's script again, and cannot start in another pool's worker.
"""

import logging
import os
import shlex
import signal
import sys
import threading
import zlib
from contextlib import suppress
from functools import cache, lru_cache
from typing import Any

# CPU time, so that a busy machine gives the same verdicts. Windows has only the clock.
CPU_SECONDS = 2
_CLOCK_SECONDS = 30 if hasattr(signal, "setitimer") else 5


class _Verifier:
    """The process, started at the first question and again after each that it does not answer."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._group: Any = None
        self._channel: Any = None

    def ask(self, *answers: str) -> Any:
        """Whether two answers are equal, or the values of one; None if it ran out of time."""
        with self._lock:
            is_running = self._channel is not None and not self._channel.isclosed()
            # It is kept only once it has replied, or after Ctrl-C the next question would get this reply.
            channel, self._channel = self._channel if is_running else self._start(), None
            try:
                channel.send(answers)
                reply = channel.receive(_CLOCK_SECONDS)
            except (EOFError, OSError, channel.RemoteError):
                self._group.terminate(timeout=0.1)
                return None
            self._channel = channel
            return reply

    def _start(self) -> Any:
        import execnet

        self._group = execnet.Group()
        spec = execnet.XSpec("popen")
        spec.python = f"{shlex.quote(sys.executable)} -P"  # Files in the working folder must not be imported.
        channel = self._group.makegateway(spec).remote_exec(sys.modules[__name__])
        try:
            channel.send([os.fspath(folder) for folder in sys.path if folder])
            channel.receive()
        except (EOFError, channel.RemoteError) as error:
            raise OSError(
                "math-verify did not start. Run: pip install --force-reinstall math-verify"
            ) from error
        return channel


@cache
def _verifier(process_id: int) -> _Verifier:
    """A forked process cannot share its parent's."""
    return _Verifier()


@lru_cache(maxsize=65_536)
def symbolically_equal(gold: str, answer: str) -> bool | None:
    """math-verify's verdict on two LaTeX answers; None if it ran out of time."""
    return _verifier(os.getpid()).ask(gold, answer)


@lru_cache(maxsize=65_536)
def symbolic_values(answer: str) -> list[str]:
    """Decimal numbers that sum up a LaTeX answer, such that equal answers share one."""
    return _verifier(os.getpid()).ask(answer) or []


@lru_cache(maxsize=1024)
def _parsed(answer: str) -> list[Any]:
    from math_verify import LatexExtractionConfig, parse

    # In a box, the whole text is one expression. Bare, 2\sqrt{3} would be read as 2.
    return parse(f"$\\boxed{{{answer}}}$", [LatexExtractionConfig()], parsing_timeout=0)


def _equal(gold: str, answer: str) -> bool:
    from math_verify import verify

    first, second = _parsed(gold), _parsed(answer)
    return bool(
        verify(first, second, allow_set_relation_comp=True, timeout_seconds=None)
    ) and not _tiny_and_apart(first[0], second[0])


def _values(answer: str) -> list[str]:
    values = []
    with suppress(Exception):  # SymPy raises errors of any type for what it cannot evaluate.
        parsed = _parsed(answer)[0]
        values.append(_total(parsed))
        if getattr(parsed, "is_Relational", False):  # Its terms may have changed sides.
            values.append(abs(_total(parsed.lhs) - _total(parsed.rhs)))
    return [str(value) for value in values]


def _total(parsed: Any) -> Any:
    """The sum of the finite parts of a formula, tuple, set or matrix, at a fixed value for each variable."""
    import sympy

    if isinstance(parsed, sympy.MatrixBase):
        return sum(map(_total, parsed))
    if not isinstance(parsed, sympy.Expr):
        # Leaving out a lone variable gives "x = 5" the total of "5", and "x < 5" that of its interval.
        return sum(_total(part) for part in parsed.args if not (parsed.is_Relational and part.is_Symbol))
    point = {symbol: 1 + zlib.crc32(symbol.name.lower().encode()) / 2**32 for symbol in parsed.free_symbols}
    real, imaginary = parsed.doit().subs(point).evalf(30).as_real_imag()
    return real + imaginary if (real + imaginary).is_finite else 0


def _tiny_and_apart(first: Any, second: Any) -> bool:
    """math-verify rounds, so to it all numbers near zero are equal."""
    with suppress(TypeError, AttributeError):
        if first.is_number and second.is_number:
            a, b = first.evalf(30), second.evalf(30)
            size = max(abs(a), abs(b))
            return bool(1e-100 < size < 1e-2 and abs(a - b) > size * 1e-4) or bool(
                0 < size <= 1e-100 and a != b
            )
    return False


def _serve(channel: Any) -> None:
    sys.path[:] = channel.receive()
    logging.disable()
    sys.stderr = sys.stdout  # execnet discards it.
    # Imports and the parser's tables are not charged to a question.
    channel.send(_equal("\\frac{x^2}{2}", "\\sqrt{x} + 1"))
    for answers in channel:
        if hasattr(signal, "setitimer"):  # The signal ends the process, also inside C code.
            signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
        channel.send(_equal(*answers) if len(answers) == 2 else _values(*answers))


if __name__ == "__channelexec__":
    _serve(globals()["channel"])
