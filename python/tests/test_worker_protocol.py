from conftest import frame

ECHO = """
class TritonPythonModel:
    def execute(self, requests):
        assert "asyncio" not in sys.modules
        return [pb.InferenceResponse(request.inputs()) for request in requests]
del sys.modules["asyncio"]
"""
DONE = [True, [], "", None]


def echo_request(key, offset, length):
    return [key, "", "", "", ["Y"], [["Y", "UINT8", [length], offset, length]]]


def test_frames_may_arrive_in_any_pieces(start_worker):
    worker = start_worker(ECHO)
    assert worker.load() is None
    frames = [frame(["execute", n, [echo_request(n, 0, 3)]], bytes([n] * 3 + [0] * 5)) for n in range(1, 200)]
    for byte in frames[0]:
        worker.work.sendall(bytes([byte]))
    worker.work.sendall(b"".join(frames[1:]))
    for n in range(1, 200):
        assert worker.receive() == ["answers", [[n, True, [["Y", "UINT8", [3], 0, 3]], "", None]], n, []]
        assert worker.payload == bytes([n] * 3 + [0] * 5)


def test_a_batch_with_more_tensors_than_one_system_call_takes(start_worker):
    worker = start_worker(ECHO)
    assert worker.load() is None
    payload = b"".join(bytes([n % 256] * 255 + [0]) for n in range(2000))
    worker.send("execute", 1, [echo_request(n + 1, 256 * n, 255) for n in range(2000)], payload=payload)
    assert len(worker.receive()[1]) == 2000
    assert worker.payload == payload


def test_a_response_too_large_for_a_frame_fails_alone(start_worker):
    worker = start_worker("""
        class TritonPythonModel:
            def execute(self, requests):
                huge = pb.Tensor("Y", np.zeros(2**31, np.uint8))
                return [pb.InferenceResponse([huge]), pb.InferenceResponse()]
    """)
    assert worker.load() is None
    worker.execute(1, 1, 2)
    first, second = worker.receive()[1]
    assert "model 'm' returned too much" in first[4][1] and second == [2, *DONE]


def test_a_cancel_that_overtakes_its_request_and_a_probe(start_worker):
    worker = start_worker("""
        class TritonPythonModel:
            def execute(self, requests):
                return [pb.InferenceResponse(parameters={"c": r.is_cancelled()}) for r in requests]

            def is_ready(self):
                return True
    """)
    assert worker.load() is None
    worker.event("cancel", 2)
    worker.event("probe", 7)
    assert worker.receive() == ["reply", 7, True, None]
    worker.execute(1, 1, 2)
    assert [answer[3] for answer in worker.receive()[1]] == ['{"c":false}', '{"c":true}']


def test_a_sender_waits_for_credit_until_it_is_cancelled(start_worker):
    worker = start_worker("""
        class TritonPythonModel:
            def execute(self, requests):
                sender = requests[0].get_response_sender()
                while not sender.is_cancelled():
                    sender.send(pb.InferenceResponse())
                sender.send(flags=1)
    """)
    assert worker.load(decoupled=True) is None
    worker.execute(1, 1)
    for credited in (64, 3):
        for _ in range(credited):
            assert worker.receive() == ["answers", [[1, False, [], "", None]], None, []]
        worker.event(*(["credit", 1, 3 << 14] if credited == 64 else ["cancel", 1]))
    assert worker.receive() == ["answers", [[1, True, None, "", None]], None, []]
    assert worker.receive() == ["answers", [], 1, []]


def test_overlapping_executions_are_bounded(start_worker):
    worker = start_worker("""
        class TritonPythonModel:
            async def execute(self, requests):
                if requests[0].request_id() == "1025":
                    self.first.set()
                elif requests[0].request_id() == "1":
                    self.first = asyncio.Event()
                    await self.first.wait()
                    return requests[0].get_response_sender().send(pb.InferenceResponse(), 1)
                await asyncio.Event().wait()
    """)
    assert worker.load(decoupled=True) is None
    for number in range(1, 1025):
        worker.execute(number, number)
        assert worker.receive() == ["answers", [], number, []]
    worker.execute(1025, 1025)
    assert worker.receive() == ["answers", [[1, *DONE]], None, []]
    assert worker.receive() == ["answers", [], 1025, []]


def next_call(worker):
    """Answers the next call, and gives what it holds and whether it was direct."""
    while (message := worker.receive())[0] != "infer":
        pass
    _, number, call = message
    (worker.send if call["direct"] else worker.event)("result", number, DONE)
    return call["holds"], call["direct"]


CALLS_FROM_TWO_THREADS = """
class TritonPythonModel:
    def execute(self, requests):
        call = pb.InferenceRequest(model_name="other")
        call.exec()
        list(call.exec(decoupled=True))
        thread = threading.Thread(target=call.exec)
        thread.start()
        thread.join()
"""


def test_what_the_calls_of_a_plain_execute_hold(start_worker):
    for decoupled, by_thread in ((False, [5]), (True, [])):
        worker = start_worker(CALLS_FROM_TWO_THREADS)
        assert worker.load(decoupled) is None
        worker.execute(5, 1)
        assert [next_call(worker) for _ in range(3)] == [([5], True), ([5], False), (by_thread, False)]


def test_what_the_calls_of_an_async_execute_hold(start_worker):
    worker = start_worker("""
        class TritonPythonModel:
            async def execute(self, requests):
                if requests[0].request_id() == "1":
                    await asyncio.Event().wait()
                call = pb.InferenceRequest(model_name="other")
                await call.async_exec()
                await asyncio.to_thread(call.exec)
                call.exec()
    """)
    assert worker.load(max_concurrent_executions=2) is None
    worker.execute(1, 1)
    worker.execute(2, 2)
    assert [next_call(worker) for _ in range(3)] == [([2], False), ([2], False), ([1, 2], False)]


def test_a_decorator_may_hide_that_execute_is_async(start_worker):
    worker = start_worker("""
        class TritonPythonModel:
            async def answer(self):
                await asyncio.sleep(0)
                return [pb.InferenceResponse()]

            def execute(self, requests):
                return self.answer()
    """)
    assert worker.load() is None
    for number in (1, 2):
        worker.execute(number, number)
        assert worker.receive() == ["answers", [[number, *DONE]], number, []]
