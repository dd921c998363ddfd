from builders import call, random_network, reply, result, tool, trajectory, user
from chats import chat_for, trained_turns

from toolload.curriculum.chat.examples import tokenize
from toolload.eval.models.loading import LocalModel
from toolload.eval.rollouts.episode import Episode, Limits
from toolload.eval.rollouts.local import LocalPolicy


def test_a_task_is_evaluated_with_its_template_kwargs():
    messages = user("go"), call("f"), result("ok"), reply("Done.")
    task = trajectory(*messages, tools=[tool("f")], chat_template_kwargs={"enable_thinking": False})
    chat = chat_for("qwen3")
    policy = LocalPolicy(LocalModel(random_network(), chat, False))
    question = policy.next_question(Episode(task, Limits(steps=5)))
    assert chat.tokenizer.decode(question.prompt).endswith("<think>\n\n</think>\n\n")
    assert question.prompt == next(trained_turns(tokenize(task, chat)))[0]
