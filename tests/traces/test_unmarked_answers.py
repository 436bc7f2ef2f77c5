import pytest

from ssae.traces import extract_answer, read_traces, same_answer

ROPE = "A rope is 200 cm long. Mia cuts off 6 pieces of 25 cm. How much is left?"
FRUIT = "Ana buys 3 bags of 4 apples, and 2 bags of 7 pears. How many apples does she have?"
HEAVIER = "Which is heavier, 1 kg of sand or 1 kg of straw?"


@pytest.fixture
def read(jsonl):
    def read(question, response, **fields):
        (trace,) = read_traces(jsonl({"question": question, "response": response, **fields}))
        return trace

    return read


@pytest.mark.parametrize(
    ("question", "reply", "answer"),
    [
        (ROPE, "50 cm are left after cutting 6 pieces of 25 cm.", "50"),
        (ROPE, "2 - 1.5 = 0.5. The result is 50. That took 2 steps.", "50"),
        (ROPE, "50 cm are left. I am 95% sure.", "50"),
        (ROPE, "If the answer is 40, the sum fails. So 50 cm are left.", "50"),
        ("Quanto custa?", "A resposta é R$ 3,75.", "3.75"),
        (HEAVIER, "The\u00a0answer\u00a0is\u202f1\u202f000.", "1000"),
        (ROPE, "\x1b[32mThe answer is 50.\x1b[0m\0", "50"),
        (ROPE, "Of the 200 cm, 50 cm remain.", "50"),
        (ROPE, "With 150 cm gone, we get 200 - 150 = 50 cm for the 6 cuts.", "50"),
        (ROPE, "200 - 150 = 50. With 150 cm gone, 50 cm remain.", "50"),
        (ROPE, "Since 150 cm are gone, 50 cm remain.", "50"),
        (ROPE, "There are 50 cm left (half of 1 metre).", "50"),
        (ROPE, "There are 50 cm left. I hope this helps!", "50"),
        (ROPE, "There are 50 cm left, as step 3 shows.", "50"),
        (ROPE, "It is 50 cm, not 60.", "50"),
        (ROPE, "It is 50 cm, which is not 60.", "50"),
        (ROPE, "The length that was not cut off is 50 cm.", "50"),
        (ROPE, "Final answer: The part of the rope that is not in pieces is 50 cm.", "50"),
        (ROPE, "Final Answer: With 6 pieces gone, 50 cm are left.", "50"),
        (ROPE, "175 - 150 = 25. The 6 pieces leave 25 cm.", "25"),
        (ROPE, "So 25 cm are left.", "25"),
        (ROPE, "175 - 150 = 25. So 25 cm are left after cutting 150 cm.", "25"),
        (ROPE, "It is 2 - 1.5 = 0.5 m, which is 50 cm.", "50"),
        (ROPE, "Answer: 6 pieces make 150 cm.", "150"),
        ("How many years do 4 tyres last?", "The 4 tyres wear out after 6 years.", "6"),
        ("What place of 9 did she finish in?", "She came 6th.", "6"),
        (HEAVIER, "**Answer:** 1 kg of sand is heavier.", "1 kg of sand is heavier"),
        (ROPE, r"So \(50\) cm remain after \(6 \times 25\) cm are cut.", "50"),
        (ROPE, "She has 50 cm left.\n\nCheck: 50 + 150 = 200.", "50"),
        (ROPE, "The rest is 50 cm, because 6 * 25 = 150.", "50"),
        (FRUIT, "She has 12 apples and 14 pears.", "12"),
        ("Which is larger, 9.11 or 9.9?", "9.9 is larger than 9.11.", "9.9"),
        ("What is the boiling point of water?", "It boils at 100 degrees.", "100"),
        ("每个8元，买6个要多少元？", "答：6个一共48元。", "48"),
        ("", "50 cm are left after cutting 6 pieces of 25 cm.", "50"),
    ],
)
def test_the_last_sentence_singles_out_a_number(question, reply, answer):
    assert extract_answer(reply, question=question) == answer


@pytest.mark.parametrize(
    ("question", "reply"),
    [
        (HEAVIER, "They weigh the same, since both are 1 kg."),
        (HEAVIER, "Neither: each weighs 1 kg."),
        (HEAVIER, "Both weigh 1000 grams."),
        (HEAVIER, "The answer is that both of them weigh 1 kg."),
        ("Was ist schwerer, 1 kg Sand oder 1 kg Stroh?", "Beide wiegen 1 kg."),
        ("Who wrote Emma?", "Jane Austen wrote it in 1815."),
        ("What is the capital of France?", "It is Paris, a city of 2 million people."),
        ("Fix the script.", "I made it executable, and 12 tests pass."),
        ("The script does not start.", "I gave it the mode 755."),
        ("The script does not start.", "It now needs Python 3.11.4."),
        (ROPE, "It could be 40 or 50 cm."),
        (ROPE, "Let me try 40."),
        (ROPE, "Sorry, my knowledge ends in 2023."),
        (ROPE, "Error 429: rate limit exceeded."),
        ("How many minutes does it take?", "The answer is 1 hour 30 minutes."),
        (ROPE, "It is between 40 and 50 cm."),
        (ROPE, "She cuts 150 cm. The rest stays on the table."),
        (ROPE, "There is not enough information about the 6 pieces."),
        (ROPE, "It is 6 * 25 = 6 * 25 = 6 * 25"),
        ("The script does not start.", "Now 12 tests pass."),
        (HEAVIER, "<think>So the answer is that 1 kg of each is as heavy.</think>They are equal."),
        (ROPE, "50 cm are left. This uses 6 cuts."),
        (ROPE, "Do you mean 30 cm?"),
    ],
)
def test_a_stray_number_is_no_answer(question, reply):
    assert extract_answer(reply, question=question) is None


def test_a_solution_with_no_answer_is_not_judged_wrong(read):
    trace = read(ROPE, "It could be 40 or 45 cm.", gold="50")
    assert (trace.answer, trace.correct) == (None, None)
    assert read(ROPE, "So 40 cm are left of the 200 cm.", gold="50").correct is False


@pytest.mark.parametrize(
    ("reply", "gold"),
    [
        ("Длина каждой части равна 6,5 м.", "6.5"),
        ("Ответ: 0,125 кг. Проверено 2 раза.", "0.125"),
        ("Die Antwort lautet 1.234,5 Euro. Das sind 3 Raten.", "1234.5"),
        ("Die Antwort ist 1.250 Euro.", "1250"),
        ("Die Antwort ist 2,5 Millionen.", "2500000"),
        ("La respuesta final es 2,125 metros. Son 3 trozos.", "2.125"),
        ("La respuesta es 1,250 pesos.", "1250"),
        ("La réponse est $\\boxed{6{,}5}$.", "6.5"),
        ("La réponse est (1,2).", "(1, 2)"),
        ("Réponse : 1 250,75 €. Soit 3 parts.", "1250.75"),
        ("A resposta é 12 maçãs. São 3 sacos.", "12"),
        ("La risposta è 12. Sono 3 sacchi.", "12"),
        ("Cada trozo mide 0,125 m.", "0.125"),
        ("Ogni pezzo misura 2,125 m.", "2.125"),
        ("Cevap: 12 elma. 3 torba var.", "12"),
        ("Đáp án là 12 quả. Có 3 túi.", "12"),
        ("答えは210円です。（みかん6個分）", "210"),
        ("정답은 12개입니다. 봉지는 3개입니다.", "12"),
        ("उत्तर १२ है। थैले ३ हैं।", "12"),
        ("الإجابة هي ١٢٫٥", "12.5"),
        ("The answer is 6,5 m.", "6.5"),
        ("The answer is １２．５.", "12.5"),
        ("The answer is 12.5.", "１２．５"),
        ("答案是－１，２００。", "-1200"),
        ("She needs 2½ cups.", "2.5"),
        ("She needs ¾ of a cup.", "0.75"),
        ("The answer is 3⁄4.", "0.75"),
        ("The answer is ¹¹⁄₁₆ inch.", "11/16"),
        *(
            (f"So \\boxed{{12{unit}}}.", "12")
            for unit in (
                " km/h",
                "km",
                "㎝",
                "kWh",
                " m/s²",
                " м",
                " Äpfel",
                "개",
                " µm",
                " kg·m/s^2",
                "\\,\\mathrm{m/s}",
            )
        ),
        ("The answer is 12.", "12 км/ч"),
    ],
)
def test_numbers_are_read_in_any_language_and_script(read, reply, gold):
    assert read("Q?", reply, gold=gold).correct is True
    assert read("Q?", reply, gold="3").correct is False


@pytest.mark.parametrize("answer", ["12x", "12 xy", "12θ", "12 \\pi", "12,5"])
def test_a_factor_is_no_unit(answer):
    assert not same_answer("12", answer)


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ("**C) 36**\n\nIt is six times six. The nearest miss is 40.", "C"),
        ("C. It is six times six, and 40 is not.", "C"),
        ("(C), because 40 is not a square.", "C"),
        ("Option C: 36\n\nAs for the rest:\nD) 40 is no square.", "C"),
        ("C\n\nThe nearest miss is 40.", "C"),
        ("A) 18 is no square.\nB) 24 is none either.\nSo the square is 36.", "C"),
        ("B) 24 is not a square. The square is 36.", "C"),
        ("D) 40\n\nOn second thoughts, C is correct.", "C"),
        ("It's C. The others end with 40.", "C"),
        ("c) 36\n\nThe rest, up to 40, are not.", "C"),
        ("36 is one. The last is not, being 40.", None),
        ("A square is a number times itself.", None),
    ],
)
def test_an_option_that_is_stated_first_is_the_answer(read, reply, answer):
    assert read("Which is a square?\nA) 18\nB) 24\nC) 36\nD) 40", reply, gold="C").answer == answer


@pytest.mark.parametrize(("said", "gold"), [("1,20,000", "120000"), ("$5k", "5000"), ("Ｂ", "B")])
def test_an_answer_is_not_wrong_for_its_spelling(said, gold, read):
    assert read("Which?", f"The answer is {said}.", gold=gold).correct
