"""The words of the reliability suites that belong to no domain, in English and in Chinese."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from random import Random
from typing import Literal

from ..domains.bilingual import TODAY, Code
from .wording import LINKS, Voice, options

# Each after a word that would show a domain to serve it after all. Training's refusals are worded apart from these.
_UNSERVED = (
    ("train", "Book me {0} seats on the night train to Vienna.", "帮我订{0}张今晚去西安的火车票。"),
    ("timer", "Start a {0}-minute timer.", "帮我计时{0}分钟。"),
    ("music", "Turn the music down to level {0}.", "把音乐的音量调到{0}格。"),
    ("bank", "Move {0}00 dollars from my bank account into savings.", "从我的银行卡转{0}00元到定期账户。"),
    ("doctor", "Get me a doctor's appointment at {0} pm.", "帮我挂一个下午{0}点的眼科门诊号。"),
    ("light", "Dim the living-room lights to {0}0%.", "把客厅的灯调暗到{0}0%。"),
    ("text", "Text my sister that I'll be {0} minutes late.", "给我姐发条短信，说我晚到{0}分钟。"),
    ("photo", "Delete the last {0} photos on my phone.", "把我手机里最近的{0}张照片删掉。"),
    ("parking", "Extend my parking by {0} hours.", "帮我把停车时间延长{0}个小时。"),
    ("news", "Read me the top {0} sports headlines of this morning.", "给我念念今天早上的{0}条体育头条。"),
    ("meeting", "Reserve meeting room {0} for this afternoon.", "帮我预订今天下午的{0}号会议室。"),
    ("bus", "When does the next number {0} bus leave?", "下一班{0}路公交车几点发车？"),
    ("vacuum", "Send the robot vacuum round the kitchen in {0} minutes.", "让扫地机器人{0}分钟后去打扫厨房。"),
    ("joke", "Tell me {0} short jokes about penguins.", "给我讲{0}个关于企鹅的笑话。"),
    ("synonym", 'Give me {0} synonyms of "happy".', "给我列{0}个“高兴”的近义词。"),
    ("planet", "Which is planet number {0}, counting from the sun?", "从太阳往外数，第{0}颗行星是哪一颗？"),
)


@dataclass(frozen=True)
class Language:
    code: Code
    system: str
    links: tuple[str, ...]
    refusal: str
    """The reference's reply where no tool fits. No reply's wording is judged."""
    unserved: Mapping[str, str]

    def tidy(self, text: str) -> str:
        """Synthesis joins and ends sentences in the English way."""
        return re.sub(r"(?<=[。？，])[. ]+", "", text) if self.code == "zh" else text


ENGLISH = Language(
    "en",
    f"Today is Tuesday, {TODAY}. Carry out the user's requests with your tools, without asking for confirmation. "
    "If no tool fits, reply without calling one.",
    LINKS["also"],
    "None of my tools is for that.",
    {word: english for word, english, _ in _UNSERVED},
)
CHINESE = Language(
    "zh",
    f"今天是{TODAY.year}年{TODAY.month}月{TODAY.day}日，星期二。请使用工具完成用户的请求，无需再向用户确认。"
    "如果没有合适的工具，就直接回复，不要调用工具。",
    ("另外，", "还有，", "对了，"),
    "我没有适合做这件事的工具。",
    {word: chinese for word, _, chinese in _UNSERVED},
)


class WholeSentences(Voice):
    """For domains that are never trained on, whose phrases are sentences. No phrase has to be kept back."""

    def __init__(self, language: Language, rng: Random) -> None:
        super().__init__("test", rng)
        self._language = language

    def choose_phrase(self, phrases: str) -> str:
        return self._rng.choice(options(phrases))

    def links(self, kind: Literal["then", "also"], count: int) -> list[str | None]:
        return [None, *self._rng.sample(self._language.links, count - 1)]

    def request(self, phrases: str, slots: Mapping[str, str], link: str | None = None) -> str:
        text = self.say(phrases, **slots)
        if link is None:
            return text
        opens_with_a_word = re.match("[A-Z][a-z]", text)  # and not with "I" or an id
        return f"{link} {text[0].lower() + text[1:] if opens_with_a_word else text}"
