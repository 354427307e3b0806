"""A chat server that really generates, and returns only text. Requests that wait together share a batch."""

import asyncio
import time
from dataclasses import dataclass, field

import torch
import transformers
from aiohttp import web

_MOST_SAMPLES = 256


@dataclass
class ChatServer:
    network: object
    tokenizer: object
    bodies: list = field(default_factory=list)
    interfere: object = None
    """Takes a request's number and its body, and may give the response in the model's place."""
    seconds: float = 0.0

    @classmethod
    def of(cls, folder, dtype=torch.float32):
        network = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=dtype).eval()
        return cls(network, transformers.AutoTokenizer.from_pretrained(folder))

    def app(self):
        app, waiting, random = web.Application(), [], torch.Generator().manual_seed(0)

        async def chat(request):
            self.bodies.append(body := await request.json())
            if self.interfere and (response := self.interfere(len(self.bodies), body)) is not None:
                return response
            waiting.append((body, texts := []))
            while not texts:
                await asyncio.sleep(0.002)
                if not texts:
                    alike = [each for each in waiting if each[0]["temperature"] == body["temperature"]]
                    taken = alike[: max(_MOST_SAMPLES // body.get("n", 1), 1)]
                    waiting[:] = [each for each in waiting if all(each is not other for other in taken)]
                    self._answer(taken, random)
            return said(*texts)

        app.add_routes([web.post("/v1/chat/completions", chat)])
        return app

    def _prompt(self, body):
        """A model with no template goes on from the text as it is."""
        if not self.tokenizer.chat_template:
            return self.tokenizer("".join(each["content"] for each in body["messages"]))["input_ids"]
        goes_on = body.get("continue_final_message", False)
        how = {"continue_final_message": goes_on, "add_generation_prompt": not goes_on}
        return self.tokenizer.apply_chat_template(body["messages"], return_dict=False, **how)

    @torch.inference_mode()
    def _answer(self, taken, random):
        started, bodies = time.thread_time(), [body for body, _ in taken]
        prompts = list(map(self._prompt, bodies))
        width = -(-max(map(len, prompts)) // 8) * 8  # A CPU prepares its bf16 kernels anew for each shape.
        ids = torch.tensor([[0] * (width - len(each)) + each for each in prompts])
        mask = torch.tensor([[0] * (width - len(each)) + [1] * len(each) for each in prompts])
        found = self.network(ids, attention_mask=mask, position_ids=(mask.cumsum(1) - 1).clamp(0), logits_to_keep=1)
        owner = torch.repeat_interleave(torch.tensor([each.get("n", 1) for each in bodies]))
        cache, rows, mask, drawn = found.past_key_values, owner, mask[owner], []
        cache.batch_select_indices(owner)
        for step in range(steps := max(each["max_tokens"] for each in bodies)):
            logits = found.logits[:, -1].float()
            if bodies[0]["temperature"]:
                totals = logits.softmax(1).cumsum_(1)[rows]
                tokens = torch.searchsorted(totals, torch.rand(len(owner), 1, generator=random) * totals[:, -1:])
            else:
                tokens = logits.argmax(1, keepdim=True)[rows]
            drawn.append(tokens)
            if step + 1 < steps:
                mask, rows = torch.nn.functional.pad(mask, (0, 1), value=1), slice(None)
                places = mask.sum(1, keepdim=True) - 1
                found = self.network(tokens, attention_mask=mask, position_ids=places, past_key_values=cache)
        for number, tokens in zip(owner.tolist(), torch.cat(drawn, 1).tolist(), strict=True):
            tokens = [*tokens[: bodies[number]["max_tokens"]], end := self.network.config.eos_token_id]
            taken[number][1].append(self.tokenizer.decode(tokens[: tokens.index(end)]).strip())
        self.seconds += time.thread_time() - started


def said(*texts, **more):
    return web.json_response({"choices": [{"message": {"role": "assistant", "content": t, **more}} for t in texts]})
