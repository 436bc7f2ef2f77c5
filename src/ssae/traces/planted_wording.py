"""The vocabulary of the planted corpus.

Kinds share their openers and most of their words, and each operation is spelled in many ways, so that no
single word or sign tells the kind of a step.
"""

_NAMES = (
    "Ada Amara Ben Carlos Chen Dara Elif Emeka Farah Gus Hana Ines Ivan Jamal Keiko Lena Luca Mateo Maya Nia "
    "Noor Omar Priya Quinn Rosa Sam Sven Tariq Uma Vera Wei Yusuf Zoe"
)
_THINGS = (
    "apples badges beads bolts books buttons candles cards coins cookies crayons eggs jars lemons marbles "
    "muffins nails pencils plums postcards ribbons seeds shells socks stamps stickers tickets tiles"
)
NAMES, THINGS = _NAMES.split(), _THINGS.split()
UNITS = {"dozen": 12, "pairs of": 2, "half-dozen": 6, "score of": 20, "trios of": 3, "quartets of": 4}

# The sentences of a question. {n} is an amount, perhaps in one of the units.
STORY = {
    "start": (
        "{name} has {n} {things}.",
        "{name} starts the week with {n} {things}.",
        "There are {n} {things} on {name}'s shelf.",
        "{name} has collected {n} {things}.",
    ),
    "add": (
        "{other} gives {name} {n} {things}.",
        "{name} buys {n} {things} at the market.",
        "{name} finds another {n} {things}.",
        "A parcel of {n} {things} arrives for {name}.",
    ),
    "subtract": (
        "{name} gives {n} {things} to {other}.",
        "{name} loses {n} {things}.",
        "{other} borrows {n} {things} for good.",
        "{name} sells {n} {things}.",
    ),
    "multiply": (
        "By trading, {name} gets to {n} times as many.",
        "The collection then grows {n}-fold.",
        "{other} swaps each of them for {n} new ones.",
    ),
    "divide": (
        "{name} makes {n} equal piles and keeps only one.",
        "They are shared evenly among {n} people, of whom {name} is one.",
        "{other} swaps every {n} of them for a single new one.",
    ),
    "ask": (
        "How many {things} does {name} have in the end?",
        "How many {things} does {name} end up with?",
        "What is the number of {things} that {name} has now?",
        "Find the final number of {things}.",
    ),
}

OPENERS = ("", "", "", "", "so ", "now ", "well, ", "okay, ", "then ", "here ", "right, ", "and ")

# The steps of a solution. An operation takes {a} and {b} to {c}.
STEPS = {
    "given": (
        "{name} starts with {n} {things}",
        "we are told that there are {n} {things}",
        "the problem gives {name} {n} {things} to begin with",
        "at first the count is {n} {things}",
        "we know of {n} {things} from the question",
        "{name} has {n} {things} before anything happens",
        "the story opens on {n} {things}",
        "originally {n} {things} belong to {name}",
    ),
    "plan": (
        "we need to find how many {things} {name} has in the end",
        "let us follow the {things} one change at a time",
        "the idea is to keep a running total",
        "I will work through the story in order",
        "our goal is the final number of {things}",
        "it helps to take each event by itself",
        "the way to get the answer is to track the count",
        "what happens to {name} should be handled piece by piece",
    ),
    "convert": (
        "{n} {things} means {c} {things}",
        "{n} {things} is the same as {c}",
        "counted singly, {n} {things} are {c}",
        "we can write {n} {things} as {c}",
        "{c} is another way to say {n} {things}",
        "in plain numbers, {n} {things} come to {c}",
        "{n} {things}, at {b} each, stand for {c}",
    ),
    "add": (
        "{name} has {a} + {b} = {c} {things}",
        "{a} plus {b} is {c}",
        "adding {b} to {a} gives {c} {things}",
        "{a} and {b} together make {c}",
        "with {b} more, the count goes from {a} to {c}",
        "the sum of {a} and {b} is {c}",
        "{b} on top of {a} leaves {name} with {c} {things}",
        "the total rises by {b}, from {a} to {c}",
    ),
    "subtract": (
        "{name} has {a} - {b} = {c} {things}",
        "{a} minus {b} is {c}",
        "taking {b} from {a} gives {c} {things}",
        "{a} without those {b} make {c}",
        "with {b} fewer, the count goes from {a} to {c}",
        "the difference of {a} and {b} is {c}",
        "{b} gone out of {a} leaves {name} with {c} {things}",
        "the total drops by {b}, from {a} to {c}",
    ),
    "multiply": (
        "{name} has {a} * {b} = {c} {things}",
        "{a} times {b} is {c}",
        "multiplying {a} by {b} gives {c} {things}",
        "{b} lots of {a} make {c}",
        "with {b} for each one, the count goes from {a} to {c}",
        "the product of {a} and {b} is {c}",
        "{a} x {b} leaves {name} with {c} {things}",
        "the total grows {b}-fold, from {a} to {c}",
    ),
    "divide": (
        "{name} has {a} / {b} = {c} {things}",
        "{a} over {b} is {c}",
        "dividing {a} by {b} gives {c} {things}",
        "{a} split into {b} parts make {c} each",
        "with one for every {b}, the count goes from {a} to {c}",
        "the quotient of {a} and {b} is {c}",
        "{a} shared {b} ways leaves {name} with {c} {things}",
        "the total shrinks {b}-fold, from {a} to {c}",
    ),
    "check": (
        "going back from {c} gives {a} again, as it should",
        "to be sure, undoing that takes {c} to {a}",
        "a second look at {a} and {b} confirms {c}",
        "I did that twice and got {c} both times",
        "{c} holds up when we work in reverse",
        "checking the last line, {c} is right",
        "that agrees with the story, so we can trust {c}",
        "there is no slip in getting {c} from {a}",
    ),
    "conclude": (
        "the answer is {c}",
        "{name} ends up with {c} {things}",
        "in the end there are {c} {things}",
        "the final count is {c}",
        "that settles it at {c} {things}",
        "we report {c} as the result",
        "after all that, {name} has {c} {things}",
        "{c} is the number we were asked for",
    ),
}
