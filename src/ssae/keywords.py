"""The keywords of the public functions, for editors and type checkers.

`make reference` writes this file from the configs. To add a setting, add a field to a config.
"""

# ruff: noqa: E501
# fmt: off
from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any, Literal, TypedDict


class _RuntimeKeys(TypedDict, total=False):
    device: str
    """cpu, cuda, cuda:1, mps, ...; auto takes CUDA, else MPS, else the CPU. Default: 'auto'."""
    dtype: Literal["auto", "float32", "bfloat16", "float16", "int8"]
    """The backbone's precision; auto is 16 bits where the hardware is fast at them. int8 reads codes faster
    on an x86 CPU without bfloat16, and changes them a little; all else is then done in float32. Default:
    'auto'."""
    cache: bool
    """Keep the backbone's states and the codes of files on disk. Without it they are computed on the fly.
    Default: True."""
    cache_dir: PathLike[str] | str | None
    """Where to keep them. By default $SSAE_CACHE, else ~/.cache/ssae."""
    cache_gb: float | None
    """The cache's size limit. Beyond it, the least recently used is dropped, unless a running command needs
    it. By default $SSAE_CACHE_GB, else 20."""
    device_map: Literal["auto", "balanced", "sequential"] | None
    """Spread a backbone that is too large for one GPU over all of them and the CPU, as transformers does."""


class _ReadOptionsKeys(TypedDict, total=False):
    limit: int | None
    """Read only the first N traces."""
    skip_bad_rows: bool
    """Skip malformed rows and count them, instead of stopping at the first. Default: False."""
    split_by: Literal["auto", "line", "paragraph", "sentence", "code"]
    """How a solution is cut into steps. Steps that the file gives are kept as they are. Default: 'auto'."""
    step_separator: str | None
    """Cut a solution at this text instead. A backslash with n or t stands for a new line or a tab."""
    question_field: str | None
    """The field that holds the question. In any field name, a dot reaches into a nested object."""
    solution_field: str | None
    """The field that holds the solution: text, a chat or a list of samples. 'none' reads questions alone."""
    steps_field: str | None
    """The field that holds the solution as a list of steps."""
    labels_field: str | None
    """The field that holds a label per step, or the 0-based first wrong step. 'none' reads no labels."""
    gold_field: str | None
    """The field that holds the gold answer, or a solution that ends in it. 'none' reads no gold answer."""
    id_field: str | None
    """The field that holds the row's id. 'none' numbers the rows from 0."""
    rows_field: str | None
    """The key that holds the rows, in a JSON file that has several lists; or a workbook's sheet."""
    text_encoding: str | None
    """The encoding of text files that are not UTF-8 and have no byte-order mark, such as cp1252 or gbk."""
    hub_split: str | None
    """The split of a Hub data set. Without it: train, or the only split."""
    hub_config: str | None
    """The config (subset) of a Hub data set."""
    thinking_field: str | None
    """The field that holds the thinking, if it is kept beside the reply. 'none' reads no such field."""


class _UseKeys(_RuntimeKeys, _ReadOptionsKeys, total=False):
    backbone: Any
    """Where the model's backbone is now, if it has moved."""


class UseKeywords(_UseKeys):
    pass


class _LLMConfigKeys(TypedDict, total=False):
    llm: PathLike[str] | str | None
    """The Hub id or folder of a causal language model; with `llm_url`, the served model's name."""
    llm_url: str | None
    """A server's base URL, such as http://localhost:8000/v1. Without it, no text leaves this machine."""
    llm_style: Literal["auto", "chat", "plain"]
    """`chat` sends a user message, `plain` text to continue. auto is chat, unless a local model has no chat
    template. Default: 'auto'."""
    system_prompt: str | None
    """A chat model's system message. By default its template's own, or none."""
    enable_thinking: bool | None
    """The chat template's switch of this name: True or False. By default the template decides."""
    reasoning_effort: str | None
    """The chat template's or the server's setting of this name, such as low, medium or high."""
    llm_key_variable: str | None
    """URL: the name of the environment variable that holds the key. By default OPENAI_API_KEY is sent to
    OpenAI, and no key to any other server."""
    llm_concurrency: int
    """URL: most requests under way at once. Default: 8."""
    llm_timeout: float
    """URL: seconds to wait for one request. Default: 3600.0."""
    llm_retries: int
    """URL: how often to repeat a request that timed out, was rate-limited or met a server error. Default:
    6."""
    llm_batch_size: int
    """Local: most replies written at once. Default: 32."""
    llm_int8: bool
    """Local: multiply in 8 bits, on the CPU. It saves memory and time, and moves the logits a little.
    Default: False."""
    llm_thinking_tokens: int
    """Labels and verdicts: how many more tokens a model gets for each reply, if it thinks first. Default:
    4096."""


class _DirectionsConfigKeys(TypedDict, total=False):
    moves: Sequence[str | int] | int
    """Moves, marks, or numbers of behaviour features. Each gets a vector. Default: ('verify',)."""
    method: Literal["auto", "trained", "mean"]
    """Train on the likelihood of the steps, or take a difference of means. auto trains, and tries the means
    if that does not work. Default: 'auto'."""
    sides: Literal["both", "up", "down"]
    """Fit for more of the move, for less, or for both. The other side is then the opposite vector. Default:
    'both'."""
    layers: Sequence[int] | None
    """The layers to choose among, counted from 1. By default those at 40%, 55% and 70% of the depth."""
    steer_at: Literal["paragraphs", "boundaries", "throughout"] | None
    """Fit for steering the first tokens of a paragraph now and then, those of each step, or every token. By
    default a vector that is trained for more of a move takes paragraphs, and any other boundaries."""
    span: int
    """At a boundary, how many tokens are steered. Default: 5."""
    period: int
    """At paragraphs, one paragraph is steered in so many tokens. 0 steers every one. Default: 256."""
    updates: int
    """Updates of a trained vector. Default: 30."""
    training_questions: int
    """How many questions the model solves, for solutions to fit on. Default: 24."""
    validation_questions: int
    """How many others it solves under each strength that is tried. Default: 16."""
    trials: int
    """Most strengths to try for a vector. Default: 3."""
    max_tokens: int | None
    """Those solutions are cut off here. By default 32768, which leaves room to think, or 1024 in the plain
    style."""
    instruction: str
    """What a chat model is told after the question. Default: 'Reason step by step, and put your final answer
    in \\\\boxed{}.'."""
    move_field: str
    """The field of the data that lists a move for each step, if it has one. Default: 'move'."""
    seed: int
    """The seed of the questions, the solutions and the training. Default: 0."""


class DirectionsKeywords(_UseKeys, _LLMConfigKeys, _DirectionsConfigKeys):
    pass


class DiscoverKeywords(_UseKeys, _LLMConfigKeys):
    pass


class _ExplainConfigKeys(TypedDict, total=False):
    minutes: float
    """The time budget of the search for patterns. Give more later, and the search goes on where it ended.
    Default: 12."""
    examples: PathLike[str] | int
    """Most examples to prune and ablate for each feature. Default: 16."""
    threshold: float
    """A feature counts as on above this share of its largest activation. Default: 0.35."""
    held_out_share: float
    """The share of questions that patterns are scored on and not fitted to, unless `test` is given. Default:
    0.2."""
    max_steps: int
    """Of more steps than this, a sample of questions is used. Default: 100000."""
    taxonomy: PathLike[str] | str
    """maths, code, or a TOML file of your own categories; auto tells maths from code. Default: 'auto'."""
    tags: str | None
    """A per-step column of the data. Finds the features that track its values, beside baselines."""
    llm_features: int | None
    """With `llm`: have only so many features labelled, drawn at random. The rest get rule-derived labels."""
    label_tests: int
    """With `llm`: test each label on so many held-out steps with the feature, and as many without. Default:
    4."""


class ExplainKeywords(_UseKeys, _ExplainConfigKeys, _LLMConfigKeys):
    pass


class _FitConfigKeys(TypedDict, total=False):
    move_field: str
    """The field that lists a move for each step. A null leaves a step unlabelled. Default: 'move'."""
    marks: Sequence[str] | None
    """The fields that list true or false for each step. By default those that the model's head has, and
    doubt, backtrack and checking, if they exist."""
    hold_out: Sequence[str]
    """For each value of these fields of a trace, such as its domain, also score a head that has not seen it.
    FIELD=VALUE holds out that value alone."""
    afresh: bool
    """Start from nothing. By default the model's head is built on, if it knows all of the data's moves.
    Default: False."""
    keep_worse: bool
    """Put the new head in place even if it makes more mistakes than the model's current head. Default:
    False."""
    networks: int
    """How many networks a new head averages. Each is fitted without a fifth of the questions. Default: 5."""
    epochs: int | None
    """Passes over the labelled steps, for each network. By default 8, and more for small data."""
    seed: int
    """The seed of the first weights, the order of the steps and dropout. Default: 0."""


class FitMovesKeywords(_UseKeys, _FitConfigKeys):
    pass


class _ProbeConfigKeys(TypedDict, total=False):
    targets: Sequence[str]
    """Any of these, logicality (needs `llm`), reconstructed, and the data's own per-step columns. Default:
    ('length', 'first_token', 'correctness')."""
    labels: Sequence[Literal["data", "arithmetic", "answer", "corruptions", "judge"]]
    """Where labels of correctness come from. By default the data's own, else final answers if some are wrong,
    else corruptions."""
    inputs: Sequence[Literal["naive", "position", "words", "logprobs", "context", "dense", "token_sae_last", "token_sae_pooled", "code", "code_shuffled"]]
    """The rows of the table. Default: ('naive', 'position', 'words', 'logprobs', 'context', 'dense',
    'token_sae_last', 'token_sae_pooled', 'code', 'code_shuffled')."""
    probes: Sequence[Literal["linear", "mlp"]]
    """The kinds of probe. mlp is the paper's, and takes most of the time. Default: ('linear', 'mlp')."""
    codes_only: bool
    """Stop the backbone at the model's layer, and do without log-probabilities. The checker then needs about
    half the time and memory. Perplexities of first_token are higher, in every row. Default: False."""
    max_steps: int
    """If the data has more steps than this, a sample of its questions is used. Default: 20000."""
    judge_steps: int
    """With `llm`: how many steps are judged. Default: 200."""
    false_alarms: float
    """The share of right solutions that the checker may call wrong. Default: 0.07."""
    seed: int
    """The seed of the corruptions, the sample of questions and the probes. Folds never change. Default: 0."""


class ProbeKeywords(_UseKeys, _ProbeConfigKeys, _LLMConfigKeys):
    pass


class ReadKeywords(_ReadOptionsKeys):
    pass


class _ReportConfigKeys(TypedDict, total=False):
    max_steps: int
    """How many steps are shown with all their features. With moves, more traces are shown with fewer.
    Default: 4000."""
    by: str | None
    """Compare the traces by this field. By default: with moves, by each field that has few values; without
    them, right with wrong."""
    groups: Sequence[str] | None
    """The field's two values to compare, if it has more; or one, to set against the rest."""
    reconstructions: int
    """How many steps come with their reconstruction. Default: 48."""
    figures: Literal["svg", "pdf"] | None
    """Also write each figure in this format, to figures/ in a run's folder, or STORE-figures/."""


class _LoadingKeys(_RuntimeKeys, total=False):
    backbone: Any
    """Where the model's backbone is now, if it has moved."""


class ReportKeywords(_ReportConfigKeys, _LoadingKeys):
    pass


class _ModelSettingsKeys(TypedDict, total=False):
    architecture: Literal["frozen", "features", "paper", "bag"]
    """`frozen` trains a small encoder and decoder on the backbone's states. `features` fits the behaviour and
    concept features alone, which takes one reading of the data and gives no decoder. `paper` fine-tunes two
    copies of the backbone. `bag` is the baseline of `frozen`, whose code counts the step's tokens. Default:
    'frozen'."""
    backbone: Any
    """The Hub id or folder of a causal language model. Default: 'HuggingFaceTB/SmolLM2-135M'."""
    revision: str | None
    """The backbone's branch, tag or commit. A saved model records the commit."""
    layer: int | None
    """The backbone's layer that is read. By default 60% of the way up."""
    layout: Literal["auto", "plain", "native"]
    """`native` reads a trace in the backbone's chat template, as it was written; `plain` joins the question
    and the steps by newlines. auto is native where the backbone has a template, except for `paper`. Default:
    'auto'."""
    system_prompt: str | None
    """native: the system message that traces are read after. By default the template's own, or none."""
    enable_thinking: Literal["auto"] | bool | None
    """native: the chat template's switch of this name. auto is on for a trace that thinks, and off for
    another. None leaves it to the template. Default: 'auto'."""
    reasoning_effort: str | None
    """native: the chat template's setting of this name, such as low, medium or high."""
    context_tokens: int
    """Most tokens read at once, where the backbone's window allows it. Default: 8192."""
    carried_tokens: int | None
    """Most tokens of the latest steps that a later window of a long trace repeats after the question."""
    step_tokens: int
    """A longer step is read in parts of this many tokens. Default: 256."""
    unit_norm: bool
    """Scale a step's content and behaviour features, together, to unit L2 norm. Default: True."""
    max_active: int
    """Most of those features that may be active in a step; 0 for no limit. Default: 64."""
    behaviours: int | None
    """frozen, features: how many features say broadly what a step does. By default 64, or fewer if narrow."""
    concepts: int | None
    """frozen, features: how many features say it finely. By default 1,024, or fewer if narrow."""
    active_concepts: int
    """frozen, features: how many of those are active in a step. Default: 32."""
    expansion: int
    """c of Eq. 2: the decoder reads c times as many features as the backbone's state has dimensions. Default:
    2."""
    noise: float
    """Standard deviation of the noise added to each feature, in training only. Default: 0.01."""
    keep_layers: int | None
    """paper: fine-tune only the first so many layers of the backbone, and drop the rest."""
    lora_rank: int
    """paper: train LoRA adapters of this rank; 0 trains all weights. Default: 0."""
    code_mlp: bool
    """paper: pass each segment of the code through an MLP before the decoder. Default: False."""
    width: int
    """frozen, bag: the width of the encoder and decoder, a multiple of 4. Default: 192."""
    decoder_blocks: int
    """frozen, bag: transformer blocks in the decoder. Default: 2."""
    track_code: bool
    """frozen, bag: tell the decoder which of the code's words and digits are still to come. Default: True."""
    encoder_blocks: int
    """frozen: transformer blocks in the encoder. Default: 1."""
    numbers: int | None
    """frozen: how many of a step's numbers get features for their digits. By default 8, if they fit."""
    error_features: int
    """features: how many features mark a token that looks wrong. They are learned from the data's labels of
    right and wrong steps. `validation_share`, then 0.3 by default, is left for the checker. Default: 0."""
    recipe: Literal["frozen", "paper"] | None
    """Another way to choose the architecture `frozen` or `paper`."""
    behaviours_only: bool
    """Another way to choose the architecture `features`. Default: False."""
    bag_of_tokens: bool
    """Another way to choose the architecture `bag`. Default: False."""


class _TrainConfigKeys(TypedDict, total=False):
    epochs: float
    """Passes over the training questions. Default: 4."""
    min_updates: int
    """On little data, make more passes until there are this many updates. Default: 300."""
    minutes: float | None
    """A time budget, filling the cache included. The schedule is compressed to end within it."""
    batch_steps: int
    """Steps per update, on average, over all devices. Default: 32."""
    learning_rate: float
    """The peak rate of AdamW, after a warm-up and before a cosine decay. Default: 0.002."""
    warmup_updates: int
    """Updates over which the rate rises to its peak. Default: 50."""
    weight_decay: float
    """Weight decay of matrices. Default: 0.1."""
    clip: float
    """Largest norm of the gradient. Default: 1.0."""
    l1_target: float
    """The mean L1 of a code that the controller aims at (tau of Eq. 7). Default: 4.5."""
    sparsity_weight: float
    """The first weight of the L1 loss (lambda of Eq. 6). Default: 0.001."""
    min_sparsity_weight: float
    """Its lower bound. Default: 1e-06."""
    max_sparsity_weight: float
    """Its upper bound. Default: 0.1."""
    controller_rate: float
    """How far the controller moves the weight at a time (alpha of Eq. 7); 0 holds it fixed. Default: 0.1."""
    controller_window: int
    """Updates between its moves (N of Eq. 7). Default: 5."""
    revival_weight: float
    """The weight of the loss that draws idle features up to the steps nearest them; 0 turns it off. Default:
    0.03."""
    idle_steps: int
    """A feature is idle once it has not fired for this many steps. Default: 1000."""
    overflow_weight: float
    """The weight of the loss on features that only `max_active` keeps out of a code. Default: 0.01."""
    swap_share: float
    """The share of steps that the decoder must write from their behaviours and another step's content. It
    strengthens edits of behaviour features, and costs some reconstruction. Default: 0.0."""
    candidates: int
    """Train with a softmax over about this many sampled tokens; 0 for the whole vocabulary. Default: 1536."""
    feature_steps: int
    """Concept features are fitted to at most so many steps. More steps make better features. Default:
    200000."""
    validation_share: float
    """The share of questions kept out of training. Default: 0.05."""
    seed: int
    """Seeds the weights, the order of the data and the noise. Default: 0."""
    micro_batch_tokens: int
    """Tokens per pass on one device. Larger updates accumulate gradients over passes. Default: 4096."""
    gradient_checkpointing: bool
    """paper: save memory by computing activations again in the backward pass. Default: False."""
    checkpoint_seconds: float
    """Time between checkpoints. Default: 60."""
    trackers: Sequence[str]
    """Also log to these trackers of accelerate: wandb, tensorboard, mlflow, ..."""


class TrainKeywords(_ModelSettingsKeys, _TrainConfigKeys, _ReadOptionsKeys, _RuntimeKeys):
    pass


class _SampleConfigKeys(TypedDict, total=False):
    samples: int
    """k: solutions per question. Default: 16."""
    temperature: float
    """0 is greedy. Default: 0.7."""
    top_p: float
    """Draw from the likeliest tokens that together have this probability. Default: 0.9."""
    max_tokens: int | None
    """A solution that reaches this many tokens is cut off, and marked so. By default 32768, which leaves room
    to think, or 1024 in the plain style."""
    seed: int
    """With the prompt and the sample's number, it fixes a sample's random draws. Default: 0."""
    instruction: str
    """What a chat model is told after the question. Default: 'Reason step by step, and put your final answer
    in \\\\boxed{}.'."""
    shots: int | None
    """Worked examples before the question. By default 4 in the plain style or with `examples`, else 0."""
    examples: PathLike[str] | str | None
    """A file of traces, whose first ones are the worked examples. By default, built-in word problems."""


class _StopConfigKeys(TypedDict, total=False):
    thinking_budget: int | None
    """Close the thinking at a paragraph's end soon after so many tokens. Every sample that thinks then ends
    with a forced answer, in place of a write-up."""
    stop_when_settled: bool
    """Ask for the answer at likely places, and close the thinking when it no longer changes. Every sample
    that thinks then ends with a forced answer, in place of a write-up. Default: False."""
    stop_probability: float
    """How sure the model must be of an answer that it gives twice in a row. At 0.9, a new one needs 0.99.
    Default: 0.9."""


class _SteerConfigKeys(TypedDict, total=False):
    directions: Any
    """The folder that `ssae directions` wrote for this model."""
    steer: Mapping[str, float] | Sequence[str]
    """MOVE=STRENGTH for each move to steer. 1 was found to work, and a negative strength steers away."""
    steer_at: Literal["paragraphs", "boundaries", "throughout"] | None
    """Steer the first tokens of a paragraph now and then, those of each step, or every token. By default,
    where each vector was fitted to be added."""


class _PreferenceKeys(TypedDict, total=False):
    candidates: int
    """How many next lines are drawn for each choice. Default: 4."""
    step_tokens: int
    """A longer line is chosen in pieces of so many tokens. Default: 128."""
    judge: PathLike[str] | str | None
    """The model that names the moves: a folder or a Hub id. By default think-small."""
    prefer: Sequence[str]
    """Moves or marks to have more of."""
    avoid: Sequence[str]
    """Moves or marks to have less of."""


class SampleKeywords(_LLMConfigKeys, _SampleConfigKeys, _StopConfigKeys, _SteerConfigKeys, _PreferenceKeys, _ReadOptionsKeys):
    pass


class _ServeConfigKeys(TypedDict, total=False):
    max_steps: int
    """How many steps are shown with all their features. With moves, more traces are shown with fewer.
    Default: 4000."""
    by: str | None
    """Compare the traces by this field. By default: with moves, by each field that has few values; without
    them, right with wrong."""
    groups: Sequence[str] | None
    """The field's two values to compare, if it has more; or one, to set against the rest."""
    port: int
    """On the loopback interface; 0 takes a free one. Default: 8765."""


class ServeKeywords(_ServeConfigKeys, _LoadingKeys):
    pass


class _SettleConfigKeys(TypedDict, total=False):
    cuts: int
    """Most cuts of a trace. They are spread evenly from before its first step to after its last thought, so a
    shorter trace is cut after every step. Default: 64."""
    instruction: str | None
    """What the model was told after the question. By default what `ssae sample` recorded, or else its usual
    instruction."""


class SettleKeywords(_UseKeys, _LLMConfigKeys, _SettleConfigKeys):
    pass


class _SweepConfigKeys(TypedDict, total=False):
    moves: Sequence[str | int] | int
    """The moves or marks to steer, one at a time. By default, all those of `directions`."""
    strengths: Sequence[float] | float
    """The strengths of the vectors. For `prompt` and `choice`, only their signs count. Default: (-1.0, 0.5,
    1.0, 2.0)."""
    arms: Sequence[Literal["vector", "random", "prompt", "choice"]]
    """`vector` adds the direction, `random` a random vector of its norm, `prompt` asks for the move in words,
    and `choice` uses `prefer` or `avoid`. By default the first three, or without `directions` the others."""
    ask: str | None
    """The instruction of the `prompt` arm, in place of the built-in one."""


class _SweepSamplingKeys(TypedDict, total=False):
    samples: int
    """Solutions per question. More questions narrow the intervals faster than more samples do. Default: 1."""
    temperature: float
    """0 is greedy. Default: 0.7."""
    top_p: float
    """Draw from the likeliest tokens that together have this probability. Default: 0.9."""
    max_tokens: int | None
    """A solution that reaches this many tokens is cut off, and marked so. By default 32768, which leaves room
    to think, or 1024 in the plain style."""
    seed: int
    """With the prompt and the sample's number, it fixes a sample's random draws. Default: 0."""
    instruction: str
    """What a chat model is told after the question. Default: 'Reason step by step, and put your final answer
    in \\\\boxed{}.'."""
    shots: int | None
    """Worked examples before the question. By default 4 in the plain style or with `examples`, else 0."""
    examples: PathLike[str] | str | None
    """A file of traces, whose first ones are the worked examples. By default, built-in word problems."""


class _BudgetConfigKeys(TypedDict, total=False):
    thinking_budget: int | None
    """Close the thinking at a paragraph's end soon after so many tokens. Every sample that thinks then ends
    with a forced answer, in place of a write-up."""


class _ChoiceConfigKeys(TypedDict, total=False):
    candidates: int
    """How many next lines are drawn for each choice. Default: 4."""
    step_tokens: int
    """A longer line is chosen in pieces of so many tokens. Default: 128."""
    judge: PathLike[str] | str | None
    """The model that names the moves: a folder or a Hub id. By default think-small."""


class SweepKeywords(_SweepConfigKeys, _LLMConfigKeys, _SweepSamplingKeys, _BudgetConfigKeys, _ChoiceConfigKeys, _ReadOptionsKeys, _RuntimeKeys):
    pass


class _TeachConfigKeys(TypedDict, total=False):
    description: str
    """What a step with the mark does, in plain words. A language model labels by it. Default: ''."""
    pattern: str | None
    """Start from the steps that this regular expression matches, in any case. They count as guesses."""
    label_field: str | None
    """Start from the data's own labels: a field with true, false or null for each step."""
    correct: bool
    """Correct the model's own move or mark of this name, and build on it. Default: False."""
    keep_worse: bool
    """Put a correction in place even if it does no better than the model's head. Default: False."""
    audit: bool
    """Label a random sample that measures the mark and corrects its rates. It does not learn from that.
    Default: False."""
    sheet: str | None
    """Write the next steps to this new CSV file. Fill in its column `label`, and give it to `labels`."""
    count: int | None
    """How many steps a sheet has (100), a language model labels in all (300), or an audit draws (200)."""


class TeachKeywords(_UseKeys, _TeachConfigKeys, _LLMConfigKeys):
    pass


class _VoteConfigKeys(TypedDict, total=False):
    tau: float | None
    """A sample's weight is its score to this power; 0 is the plain majority. By default it is 0.8 if the
    checker is known to help and 0 if not, unless other questions' gold answers speak for another."""
    aggregate: Literal["mean", "min", "last", "product", "solution", "concerns"] | None
    """A solution's score: the mean, min, last or product of its steps' scores, `solution` for one score of
    the whole, or `concerns` for the same from its text alone, which runs no model. By default the checker
    chooses, and it is tuned with tau."""
    author: Sequence[str]
    """The fields that say who wrote a sample. Adds weighting by author as a baseline."""
    standardise: bool
    """Standardise scores within each author, to remove the gain from telling strong models from weak ones.
    Default: False."""
    reward: str | None
    """A field with a reward model's score of each sample. Adds it as a baseline."""


class _StepwiseConfigKeys(TypedDict, total=False):
    max_steps: int | None
    """A solution that has not ended after so many steps has no answer. By default 2048, which leaves room to
    think, or 24 in the plain style."""
    step_tokens: int
    """A sampled step is cut off here. Default: 128."""


class VoteKeywords(_UseKeys, _VoteConfigKeys, _StepwiseConfigKeys, _SampleConfigKeys, _LLMConfigKeys):
    pass
