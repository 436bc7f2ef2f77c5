"""math-verify in a process of its own.

Its timeouts are signals, which fail off the main thread and cannot stop 9^9^9^9 inside one C call. A process
can always be stopped. This file is also that process's program, so it imports nothing from the package.
"""

import atexit
import faulthandler
import json
import os
import signal
import subprocess
import sys
import threading
import zlib
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any

# CPU time, so that a busy machine gives the same verdicts. Windows has only the clock.
CPU_SECONDS = 2
_CLOCK_SECONDS = 30 if hasattr(signal, "setitimer") else 5


class _Verifier:
    """The process, started at the first question and again after each that it dies of."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process: Any = None

    def ask(self, *answers: str) -> Any:
        """Whether two answers are equal, or the values of one; None if it ran out of time."""
        with self._lock:
            if self._process is None or self._process.poll() is not None:
                self._start()
            return self._exchange(answers)

    def _start(self) -> None:
        self.stop()
        # -P keeps this folder off the path, where trace.py would hide the standard module.
        self._process = subprocess.Popen(
            [sys.executable, "-P", __file__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
        )
        if not self._exchange(("1", "1")):
            raise OSError("math-verify did not start. Run: pip install --force-reinstall math-verify")

    def _exchange(self, answers: tuple[str, ...]) -> Any:
        reply = b""
        try:
            with suppress(BrokenPipeError):
                self._process.stdin.write(json.dumps(answers).encode() + b"\n")
                self._process.stdin.flush()
            reply = self._process.stdout.readline()
        finally:
            if not reply:  # Also after Ctrl-C, or the next question would get this one's reply.
                self.stop()
        return json.loads(reply or "null")

    def stop(self) -> None:
        if process := self._process:
            self._process = None
            with suppress(BrokenPipeError), process:
                process.kill()


_verifier = _Verifier()
atexit.register(_verifier.stop)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=partial(_Verifier.__init__, _verifier))


@lru_cache(maxsize=65_536)
def symbolically_equal(gold: str, answer: str) -> bool | None:
    """math-verify's verdict on two LaTeX answers; None if it ran out of time."""
    return _verifier.ask(gold, answer)


@lru_cache(maxsize=65_536)
def symbolic_values(answer: str) -> list[str]:
    """Decimal numbers that sum up a LaTeX answer, such that equal answers share one."""
    return _verifier.ask(answer) or []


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


def _serve() -> None:
    replies, sys.stdout = sys.stdout, sys.stderr
    # Imports and the parser's tables are not charged to a question.
    _equal("\\frac{x^2}{2}", "\\sqrt{x} + 1")
    for line in sys.stdin:
        # Both limits end the process from outside the interpreter, so they hold inside C code too.
        faulthandler.dump_traceback_later(_CLOCK_SECONDS, exit=True)
        if hasattr(signal, "setitimer"):
            signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
        answers = json.loads(line)
        verdict = _equal(*answers) if len(answers) == 2 else _values(*answers)
        faulthandler.cancel_dump_traceback_later()
        print(json.dumps(verdict), file=replies, flush=True)


if __name__ == "__main__":
    _serve()
