"""One run of a job: its report, and its calls to the model, which it counts, waits for and repeats."""

import threading
import time
from concurrent.futures import Future, wait
from dataclasses import dataclass

from dsh_memsync.curation import model
from dsh_memsync.curation.answers import bare
from dsh_memsync.curation.model import Answer, BadAnswerError, Model, ModelError, PostponedError, Question
from dsh_memsync.store.folder import Folder
from dsh_memsync.store.ledger import Ledger, Report, write_ledger
from dsh_memsync.sync.pulse import Pulse

ON_REQUEST = "request"

_RETRY_SECONDS = (1.0, 4.0)
# A longer Retry-After ends the run, and holds back the next.
_LONGEST_WAIT_SECONDS = 60
_STEP_SECONDS = 0.2


@dataclass
class Run:
    folder: Folder
    ledger: Ledger
    report: Report
    pulse: Pulse
    model: Model | str
    """Or why there is none."""
    is_dry: bool
    failure: ModelError | None = None

    @property
    def is_automatic(self) -> bool:
        return self.report.reason != ON_REQUEST

    def ask(self, question: Question, doing: str) -> str:
        """A whole answer that is not empty, or a ModelError."""
        try:
            answer = self._persist(question, doing)
        except KeyboardInterrupt:
            raise model.StoppingError from None
        if answer.is_cut_off:
            raise BadAnswerError("The model's answer was cut off.")
        if not (text := bare(answer.text)):
            raise BadAnswerError("The model's answer was empty.")
        return text

    def _persist(self, question: Question, doing: str) -> Answer:
        for usual in _RETRY_SECONDS:
            try:
                return self._counted(question, doing)
            except model.OverloadedError as error:
                seconds = usual if error.retry_after is None else error.retry_after
                if seconds > _LONGEST_WAIT_SECONDS:
                    raise
            until = time.monotonic() + seconds
            while (left := until - time.monotonic()) > 0:
                self._waiting(f"{doing}: the model is busy, next try in {left:.0f} s")
                time.sleep(min(left, _STEP_SECONDS))
        return self._counted(question, doing)

    def _counted(self, question: Question, doing: str) -> Answer:
        """A call is counted before it is made, so that kills cannot get past the cap."""
        if isinstance(self.model, str):
            raise PostponedError(self.model)
        self.ledger.turn_to(time.time())
        if self.ledger.calls >= (most := self.folder.config.distill.max_calls_per_day):
            raise PostponedError(
                f"Today's {most} model calls are used up. It goes on tomorrow, or now after "
                "`dsh-memsync config set distill.maxCallsPerDay NUMBER`."
            )
        self._waiting(doing)
        self._count(calls=1)
        try:
            answer = self._awaited(self.model, question, doing)
        except ModelError as error:
            if not isinstance(error, BadAnswerError | model.SlowError | model.StoppingError):
                self._count(calls=-1)
            raise
        self._count(tokens=answer.tokens)
        return answer

    def _count(self, calls: int = 0, tokens: int = 0) -> None:
        for totals in (self.ledger, self.report):
            totals.calls += calls
            totals.tokens += tokens
        write_ledger(self.folder, self.ledger)

    def _awaited(self, asked: Model, question: Question, doing: str) -> Answer:
        """In a thread that nothing joins, so that a process can stop in the middle of a call."""
        future: Future[Answer] = Future()

        def call() -> None:
            try:
                future.set_result(asked.ask(question))
            except Exception as error:
                future.set_exception(error)

        start = time.monotonic()
        threading.Thread(target=call, daemon=True).start()
        while not wait([future], _STEP_SECONDS).done:
            self._waiting(f"{doing}: {time.monotonic() - start:.0f} s for the model so far")
        return future.result()

    def _waiting(self, text: str) -> None:
        self.pulse.progress(text)
        self.pulse.waiting()
