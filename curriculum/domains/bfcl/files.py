"""BFCL's file system, described for the generator. Names are unique, and folders are one level deep."""

from collections.abc import Callable
from itertools import permutations
from random import Random
from typing import Any

from ...storage import Json
from ..domain import Domain, Kind, Lookup, Prerequisite, Question, Request, Said, Sampler, between, spoken
from ..pools import TOPICS, any_text, news
from .simulator import BfclToolkit

FOLDERS = ("docs", "drafts", "reports", "shared", "notes", "projects", "inbox", "finance", "personal", "exports")
NEW_FOLDERS = ("backup", "scratch", "outbox", "review", "pending", "finished", "misc")
NEW_STEMS = ("summary", "todo", "agenda", "minutes", "outline", "ideas", "checklist", "memo", "plan", "digest")
EXTENSIONS = ("txt", "md", "log")
TOP = "workspace"


def new_state(rng: Random) -> Json:
    stems = iter(rng.sample(TOPICS, len(TOPICS)))

    def files(count: int) -> Json:
        return {
            f"{next(stems)}.{rng.choice(EXTENSIONS)}": {
                "type": "file",
                "content": "\n".join(news(topic, rng) for topic in rng.sample(TOPICS, rng.choice((1, 1, 4, 4)))),
            }
            for _ in range(count)
        }

    counts = (rng.randint(2, 4), rng.randint(2, 3), 1, 0)
    folders = {
        name: {"type": "directory", "contents": files(count)}
        for name, count in zip(rng.sample(FOLDERS, 4), counts, strict=True)
    }
    return {"root": {TOP: {"type": "directory", "contents": files(2) | dict(sorted(folders.items()))}}}


def _is_folder(item: Any) -> bool:
    return hasattr(item, "contents")


def _folders(system: Any) -> list[Any]:
    return [system.root, *filter(_is_folder, system.root.contents.values())]


def _files_in(folder: Any) -> list[Any]:
    return [item for item in folder.contents.values() if not _is_folder(item)]


def _place(folder: Any) -> str:
    return "the top-level folder" if folder.parent is None else f"the {folder.name} folder"


def _pick_file(system: Any, rng: Random, fits: Callable[[Any], object] = bool) -> tuple[Any, str]:
    names = [file.name for folder in _folders(system) for file in _files_in(folder)]
    files = [(file, folder) for folder in _folders(system) for file in _files_in(folder)]
    file, folder = rng.choice([(file, folder) for file, folder in files if fits(file) and names.count(file.name) == 1])
    return file, f"{file.name} in {_place(folder)}"


def _file(fits: Callable[[Any], object] = bool) -> Sampler:
    def sample(system: Any, rng: Random) -> Said:
        file, words = _pick_file(system, rng, fits)
        return Said(file.name, words)

    return sample


def _is_long(file: Any) -> bool:
    return file.content.count("\n") > 2


def _search(system: Any, rng: Random) -> Said:
    file, words = _pick_file(system, rng, _is_long)
    pattern = rng.choice([word for word in file.content.split() if len(word) > 3])
    return Said({"file_name": file.name, "pattern": pattern}, f'"{pattern}" in {words}')


def _pair(system: Any, rng: Random) -> Said:
    """The simulator's diff ignores the lines by which one file is longer."""
    pairs = [
        (first.name, second.name, folder)
        for folder in _folders(system)
        for first, second in permutations(_files_in(folder), 2)
        if len(first.content.splitlines()) == len(second.content.splitlines())
    ]
    first, second, folder = rng.choice(pairs)
    return Said({"file_name1": first, "file_name2": second}, f"{first} and {second} in {_place(folder)}")


def _transfer(system: Any, rng: Random) -> Said:
    file, folder = rng.choice(_files_in(system.root)), rng.choice(_folders(system)[1:])
    words = f"{file.name} from {_place(system.root)} into {_place(folder)}"
    return Said({"source": file.name, "destination": folder.name}, words)


def _folder(system: Any, rng: Random) -> Said:
    folder = rng.choice(_folders(system))
    return Said(folder.name, _place(folder))


def _stem(system: Any, rng: Random) -> str:
    return _pick_file(system, rng)[0].name.partition(".")[0]


def _new_name(system: Any, rng: Random) -> str:
    taken = {name for folder in _folders(system) for name in folder.contents}
    return rng.choice([name for stem in NEW_STEMS for end in EXTENSIONS if (name := f"{stem}.{end}") not in taken])


def _wanted_folder(system: Any, slots: Json) -> Any:
    """Where a call has to be made."""
    if "place" in slots:
        return next((folder for folder in _folders(system) if folder.name == slots["place"]), system.root)
    name = slots.get("file_name") or slots.get("file_name1") or slots.get("source")
    holders = [folder for folder in _folders(system) if name in folder.contents]
    if len(holders) > 1:
        raise IndexError(f"{name} could mean either of two copies")
    return holders[0] if holders else system.root


def _next_folder(system: Any, slots: Json) -> Json:
    return {"folder": _wanted_folder(system, slots).name if system._current_dir is system.root else ".."}


IN_A_FOLDER = (
    *("cat", "cp", "diff", "du", "echo", "find", "grep", "ls", "mkdir", "mv", "rm", "rmdir", "sort", "tail"),
    *("touch", "wc"),
)

DOMAIN = Domain(
    name="GorillaFileSystem",
    toolkit=BfclToolkit("GorillaFileSystem"),
    new_state=new_state,
    kinds={
        "file_name": Kind(_file(), noun="file"),
        "long_file": Kind(_file(_is_long)),
        "one_line_file": Kind(_file(lambda file: file.content and "\n" not in file.content)),
        "place": Kind(_folder),
        "empty_folder": Kind(
            lambda system, rng: rng.choice([folder.name for folder in _folders(system)[1:] if not folder.contents]),
            "the {0} folder",
        ),
        "new_name": Kind(_new_name),
        "new_folder": Kind(lambda _, rng: rng.choice(NEW_FOLDERS), '"{0}"'),
        "stem": Kind(_stem, '"{0}"'),
        "search": Kind(_search),
        "pair": Kind(_pair),
        "transfer": Kind(_transfer),
        "lines": Kind(between(2, 3)),
        "text": Kind(any_text, '"{0}"'),
    },
    lookups=(
        Lookup(
            "find",
            "file_name",
            "the one file with {name} in its name | the only file whose name includes {name} | the file whose name"
            " contains {name} | the file named something like {name}",
            takes={"name": "stem"},
            among=lambda result: [("", path.rpartition("/")[2]) for path in result["matches"]],
        ),
        Lookup(
            "cat",
            "text",
            "the exact contents of {file_name} | the line stored in {file_name} | the text of {file_name}"
            " | exactly what is written in {file_name}",
            takes={"file_name": "one_line_file"},
            read="file_content",
        ),
        Lookup(
            "tail",
            "text",
            "the final line of {file_name} | the bottom line of {file_name} | the last line of {file_name}",
            takes={"file_name": "long_file"},
            fixed={"lines": 1},
            read="last_lines",
        ),
        Lookup(
            "wc",
            "number",
            "the character count of {file_name} | the length in characters of {file_name} | the number of characters"
            " in {file_name}",
            fixed={"mode": "c"},
            read="count",
        ),
    ),
    requests=(
        Question(
            "cat",
            "show me the whole of {file_name} | print all of {file_name} | read me {file_name} | What does {file_name}"
            " say? | open {file_name} and show me the text",
            "It says: {file_content}",
            "I can't remember what I wrote in {file_name}. | Remind me what went into {file_name}. | I'm curious about"
            " {file_name}. What's there?",
        ),
        Question(
            "ls",
            "tell me what {place} holds | list everything in {place} | show what is in {place} | What is in {place}?",
            "It holds {current_directory_content}.",
            "What is there in {place}? | What have I been keeping in {place}? | Anything in {place}?",
            takes={"place": "place"},
        ),
        Question(
            "du",
            "tell me the size of {place} in readable units | give me the disk usage of {place} in human-friendly units"
            " | How much space does {place} take, in human-readable form? | measure {place} in human-readable units",
            "It takes {disk_usage}.",
            takes={"place": "place"},
            fixed={"human_readable": True},
        ),
        Question(
            "grep",
            "pull out the lines containing {search} | give me each line with {search} | search for {search}"
            " | Which lines mention {search}? | show only the lines that have {search}",
            "These lines match: {matching_lines}.",
            takes={"search": "search"},
        ),
        Question(
            "sort",
            "show the lines of {file_name} in alphabetical order | give me {file_name} with its lines from A to Z"
            " | show me {file_name} sorted | alphabetise the lines of {file_name} for me to read",
            "In order: {sorted_content}",
            "Let me see {file_name} arranged from A to Z. | I'd find {file_name} easier to skim alphabetically."
            " | I want to see {file_name} the way a dictionary would arrange it.",
            takes={"file_name": "long_file"},
        ),
        Question(
            "tail",
            "show only the final {lines} lines of {file_name} | print the bottom {lines} lines of {file_name}"
            " | show me the last {lines} lines of {file_name} | How does {file_name} end? Just {lines} lines.",
            "It ends: {last_lines}",
            takes={"file_name": "long_file"},
        ),
        Question(
            "wc",
            "get me an exact word count for {file_name} | tell me exactly how many words {file_name} has | count the"
            " words in {file_name} | How many words are in {file_name}?",
            "It has {count} words.",
            fixed={"mode": "w"},
        ),
        Question(
            "wc",
            "get me an exact character count for {file_name} | tell me how many characters {file_name} has | count the"
            " characters in {file_name} | How many characters long is {file_name}?",
            "It has {count} characters.",
            fixed={"mode": "c"},
        ),
        Question(
            "diff",
            "show the differences between {pair} | give me a line-by-line comparison of {pair} | compare {pair}"
            " | What differs between {pair}?",
            "These lines differ: {diff_lines}",
            takes={"pair": "pair"},
        ),
        Question(
            "find",
            "locate everything with {name} in its name, starting from the top-level folder | look from the top-level"
            " folder down for names that include {name} | search from the top-level folder for names containing {name}",
            lambda result: f"I found {spoken(result['matches'])}.",
            takes={"name": "stem"},
        ),
        Request(
            "touch",
            "start a blank file called {file_name} in {place} | add an empty {file_name} to {place} | create an empty"
            " file named {file_name} in {place} | make a new, empty {file_name} in {place}",
            "I created {file_name}.",
            "{place} is missing a {file_name}; a blank one will do. | I need a placeholder called {file_name} in"
            " {place}. | There should be a {file_name} in {place}, with nothing in it yet.",
            takes={"file_name": "new_name", "place": "place"},
            gives={"file_name": "file_name"},
        ),
        Request(
            "mkdir",
            "set up a folder called {dir_name} at the top level | add a top-level folder named {dir_name} | create a"
            " folder named {dir_name} at the top level | make a new top-level directory, {dir_name}",
            "The {dir_name} folder is there.",
            "I need somewhere called {dir_name}, at the top level, to keep things. | The top level could do with a"
            " {dir_name} to put things in. | I want a place named {dir_name} at the top level for sorting things into.",
            takes={"dir_name": "new_folder"},
        ),
        Request(
            "echo",
            "overwrite {file_name} with {content} | replace all that is in {file_name} with {content} | write {content}"
            " over {file_name} | make {file_name} hold only {content}",
            "{file_name} now says: {content}",
            "{file_name} should read {content} and nothing else. | All that {file_name} ought to say is {content}."
            " | From now on I want {file_name} to be just {content}.",
            takes={"content": "text"},
        ),
        Request(
            "cp",
            "duplicate {source} under the name {destination}, in the same folder | clone {source} as {destination},"
            " next to it | copy {source} to {destination} in the same folder | save a copy of {source} beside it as"
            " {destination}",
            "I copied {source} to {destination}.",
            "I need a second one of {source} beside it, called {destination}. | Keep {source}, but I need the same"
            " thing next to it as {destination}. | I'd feel safer with a spare of {source} next to it, named"
            " {destination}.",
            takes={"source": "file_name", "destination": "new_name"},
            gives={"file_name": "destination"},
        ),
        Request(
            "mv",
            "change the name of {source} to {destination} | retitle {source} as {destination} | rename {source} to"
            " {destination} | give {source} the new name {destination}",
            "It is now {destination}.",
            "{source} ought to be called {destination}. | {source} is badly named; {destination} is better."
            " | From now on {source} goes by {destination}.",
            takes={"source": "file_name", "destination": "new_name"},
            gives={"file_name": "destination"},
        ),
        Request(
            "mv",
            "relocate {transfer} | shift {transfer} | move {transfer} | transfer {transfer}, leaving nothing behind",
            "{source} is now in {destination}.",
            takes={"transfer": "transfer"},
        ),
        Request(
            "rm",
            "erase {file_name} | throw away {file_name} | delete {file_name} | get rid of {file_name} | remove"
            " {file_name}",
            "{file_name} is gone.",
            "Into the trash with {file_name}. | {file_name} is junk. Toss it. | {file_name} is just"
            " clutter now. Bin it.",
        ),
        Request(
            "rmdir",
            "erase {dir_name}, at the top level | throw away {dir_name} at the top level | delete {dir_name} from the"
            " top level | get rid of {dir_name} at the top level",
            "The {dir_name} folder is gone.",
            takes={"dir_name": "empty_folder"},
        ),
    ),
    prerequisites=(
        Prerequisite(
            "cd",
            IN_A_FOLDER,
            lambda system, slots: system._current_dir is _wanted_folder(system, slots),
            fixed=_next_folder,
        ),
    ),
)
