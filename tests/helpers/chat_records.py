"""Minimal chat messages and a chat completion in OpenAI's format."""

USER_MESSAGE = {"role": "user", "content": "Why?"}
ASSISTANT_MESSAGE = {"role": "assistant", "content": "Because."}
CHAT_COMPLETION = {
    "id": "c1",
    "model": "m",
    "choices": [{"index": 0, "message": ASSISTANT_MESSAGE}],
}
