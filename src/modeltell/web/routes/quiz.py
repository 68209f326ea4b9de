"""The Quiz pages.

Pages and URLs identify a trial only by its position in one participant's order, because a sample
ID or a trial index could reveal the answer.
"""

from typing import Annotated
from urllib.parse import urlencode

from fastapi import APIRouter, Depends, Form, HTTPException, Query, Request, Response
from fastapi.responses import RedirectResponse

from modeltell.corpus.sample import Sample
from modeltell.corpus.text_normalization import normalize_text
from modeltell.errors import ModeltellError
from modeltell.web.original_images import get_original_path
from modeltell.web.quiz.builder import Quiz, build_quiz
from modeltell.web.quiz.log import QuizLog, QuizSession
from modeltell.web.quiz.scoring import score_quiz
from modeltell.web.responses import make_image_response
from modeltell.web.study_jobs import get_study_result
from modeltell.web.templating import render_page
from modeltell.web.workspace import WorkspaceDependency

MAX_NAME_LENGTH = 60

router = APIRouter(prefix="/quiz")


def _get_quiz_log(request: Request, workspace: WorkspaceDependency) -> QuizLog:
    quiz = get_study_result(request, "Preparing the quiz", build_quiz)
    return QuizLog(quiz, workspace.data_directory)


def _validate_participant_name(name: str) -> str:
    """Return the query parameter `name`, normalized."""
    name = normalize_text(name)
    if not 0 < len(name) <= MAX_NAME_LENGTH:
        raise ModeltellError(f"the name must have 1 to {MAX_NAME_LENGTH} characters")
    return name


QuizLogDependency = Annotated[QuizLog, Depends(_get_quiz_log)]
ParticipantDependency = Annotated[str, Depends(_validate_participant_name)]
IsResumedQuery = Annotated[bool, Query(alias="resumed")]
UseOriginalQuery = Annotated[bool, Query(alias="original")]


@router.get("")
def show_quiz_overview(
    request: Request,
    log: QuizLogDependency,
    participant: Annotated[str, Query(alias="name")] = "",
    is_resumed: IsResumedQuery = False,
) -> Response:
    """Show the start form and the scores, headed by those of `participant` once finished."""
    sessions = log.load_sessions()
    return render_page(
        request,
        "quiz",
        quiz=log.quiz,
        log_path=log.path,
        results=score_quiz(log.quiz, sessions),
        participant=participant,
        is_resumed=is_resumed,
        unfinished_count=sum(not session.is_finished for session in sessions.values()),
        max_name_length=MAX_NAME_LENGTH,
    )


@router.get("/start")
def start_quiz(log: QuizLogDependency, participant: ParticipantDependency) -> Response:
    """Send a new participant to the study examples, and a returning one to where they stopped."""
    session = log.load_sessions().get(participant)
    if session is None:
        return _redirect_participant("/quiz/study", participant)
    return _redirect_participant(
        "/quiz" if session.is_finished else "/quiz/ask", participant, resumed="true"
    )


@router.get("/study")
def show_example_set(
    request: Request,
    log: QuizLogDependency,
    participant: ParticipantDependency,
    set_number: Annotated[int, Query(alias="number")] = 1,
) -> Response:
    """Show one set of study examples. `set_number` starts at 1."""
    example_sets = log.quiz.example_sets
    set_number = min(max(set_number, 1), len(example_sets))
    samples = example_sets[set_number - 1]
    prompts = {sample.prompt for sample in samples}
    original_paths = {get_original_path(sample) for sample in samples}
    return render_page(
        request,
        "quiz_study",
        participant=participant,
        set_number=set_number,
        set_count=len(example_sets),
        samples=samples,
        prompt=samples[0].prompt if len(prompts) == 1 else None,
        has_original=len(original_paths) == 1 and None not in original_paths,
    )


@router.get("/study/{set_number}/{sample_index}")
def get_example_image(
    log: QuizLogDependency,
    set_number: int,
    sample_index: int,
    use_original: UseOriginalQuery = False,
) -> Response:
    example_sets = log.quiz.example_sets
    samples = example_sets[set_number - 1] if 1 <= set_number <= len(example_sets) else []
    if not 0 <= sample_index < len(samples):
        raise HTTPException(404, "there is no such example")
    return _make_sample_image_response(samples[sample_index], use_original)


@router.get("/ask")
def show_next_question(
    request: Request,
    log: QuizLogDependency,
    participant: ParticipantDependency,
    is_resumed: IsResumedQuery = False,
) -> Response:
    quiz = log.quiz
    session = log.load_sessions().get(participant, QuizSession())
    if session.is_finished:
        return _redirect_participant("/quiz", participant)
    position, trial_index = next(
        (position, trial_index)
        for position, trial_index in enumerate(quiz.get_trial_order(participant))
        if trial_index not in session.answers
    )
    sample = quiz.trials[trial_index].sample
    return render_page(
        request,
        "quiz_question",
        participant=participant,
        resumed_answer_count=len(session.answers) if is_resumed else 0,
        quiz_id=quiz.id,
        position=position,
        trial_count=len(quiz.trials),
        sources=quiz.sources,
        text=sample.content if isinstance(sample.content, str) else None,
        has_original=get_original_path(sample) is not None,
    )


@router.get("/ask/{position}")
def get_question_image(
    log: QuizLogDependency,
    participant: ParticipantDependency,
    position: int,
    use_original: UseOriginalQuery = False,
) -> Response:
    trial = log.quiz.trials[_get_trial_index(log.quiz, participant, position)]
    return _make_sample_image_response(trial.sample, use_original)


@router.post("/answer")
def submit_answer(
    log: QuizLogDependency,
    participant: ParticipantDependency,
    quiz_id: Annotated[str, Form(alias="quiz")],
    position: Annotated[int, Form(alias="place")],
    source_index: Annotated[int, Form(alias="choice")],
) -> Response:
    """Record the answer, unless the trial is already answered or the session is finished."""
    quiz = log.quiz
    if quiz_id != quiz.id:
        raise HTTPException(409, "the server has other examples now; start the quiz again")
    if not 0 <= source_index < len(quiz.sources):
        raise ModeltellError("choose one of the sources")
    trial_index = _get_trial_index(quiz, participant, position)
    session = log.load_sessions().get(participant, QuizSession())
    if not session.is_finished and trial_index not in session.answers:
        log.record_answer(participant, trial_index, quiz.sources[source_index])
    return _redirect_participant("/quiz/ask", participant)


@router.post("/finish")
def finish_quiz(log: QuizLogDependency, participant: ParticipantDependency) -> Response:
    if participant in log.load_sessions():
        log.record_finish(participant)
    return _redirect_participant("/quiz", participant)


def _get_trial_index(quiz: Quiz, participant: str, position: int) -> int:
    if not 0 <= position < len(quiz.trials):
        raise HTTPException(404, "there is no such question")
    return quiz.get_trial_order(participant)[position]


def _make_sample_image_response(sample: Sample, use_original: bool) -> Response:
    image = get_original_path(sample) if use_original else sample.content
    if image is None or isinstance(image, str):
        raise HTTPException(404, "there is no such image")
    return make_image_response(image)


def _redirect_participant(path: str, participant: str, **query: str) -> Response:
    return RedirectResponse(f"{path}?{urlencode({'name': participant, **query})}", 303)
