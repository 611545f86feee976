"""The relay's HTTP routes: NIP-11, and `POST /query` behind NIP-98."""

import contextlib
import time
from http import HTTPStatus

from silobuzz.common.json_codec import from_json, to_json
from silobuzz.testing.raw_http import Request
from silobuzz.testing.relay._filters import FILTERS_MAX, RequestRejected, parse_filters
from silobuzz.testing.relay._login import admit_signer
from silobuzz.testing.relay._reads import query_history
from silobuzz.testing.relay._session import NAME_BYTES_MAX, SUBSCRIPTIONS_MAX
from silobuzz.testing.relay._state import RelayState
from silobuzz.transports.buzz.events import Event, parse_event
from silobuzz.transports.buzz.http_auth import BadAuthorization, check_authorization


class Routes:
    def __init__(self, state: RelayState) -> None:
        self._state = state
        self._used_proofs: set[str] = set()

    def handle_request(self, request: Request) -> tuple[HTTPStatus, bytes]:
        try:
            match request.method, request.path:
                case "GET", "/" | "/info":
                    return HTTPStatus.OK, to_json(self._build_information_document())
                case "POST", "/query" if not self._state.behavior.late_challenge:
                    return HTTPStatus.OK, self._run_query(request)
        except BadAuthorization as error:
            return self._reject_request(HTTPStatus.UNAUTHORIZED, f"NIP-98: {error}")
        except RequestRejected as error:
            return self._reject_request(HTTPStatus.FORBIDDEN, str(error))
        except ValueError as error:
            return self._reject_request(HTTPStatus.BAD_REQUEST, f"invalid message: {error}")
        return HTTPStatus.NOT_FOUND, to_json({"error": "not found"})

    def _build_information_document(self) -> dict[str, object]:
        behavior = self._state.behavior
        is_buzz = not behavior.late_challenge
        return {
            "name": "Fake relay",
            "software": "https://github.com/block/buzz" if is_buzz else "plain",
            "supported_nips": [1, 10, 11, 29, 42]
            + ([43] if behavior.closed_relay and behavior.advertises_key else []),
            **({"self": self._state.keys.public} if behavior.advertises_key else {}),
            "limitation": {
                "max_message_length": behavior.frame_bytes_max,
                "max_subscriptions": SUBSCRIPTIONS_MAX,
                "max_filters": FILTERS_MAX,
                "max_limit": behavior.advertised_limit,
                "max_subid_length": NAME_BYTES_MAX,
                "auth_required": is_buzz,
                "restricted_writes": True,
            },
        }

    def _run_query(self, request: Request) -> bytes:
        state, proof = self._state, self._authenticate_request(request)
        admit_signer(state, proof)
        filters = parse_filters(from_json(request.body), supports_before_id=True)
        events = query_history(state, proof.pubkey, filters)
        return f"[{','.join(stored.json for stored in events)}]".encode()

    def _authenticate_request(self, request: Request) -> Event:
        """Return the verified NIP-98 event, with the attestation from `x-auth-tag` if present."""
        header = request.headers.get("authorization", "")
        url = f"http://{request.headers.get('host')}{request.path}"
        proof = check_authorization(header, request.method, url, request.body, time.time())
        if proof.id in self._used_proofs:
            raise BadAuthorization("replay detected")
        self._used_proofs.add(proof.id)
        with contextlib.suppress(KeyError, ValueError):
            tags = [from_json(request.headers["x-auth-tag"])]
            return parse_event(proof.to_wire() | {"tags": tags})
        return proof

    def _reject_request(self, status: HTTPStatus, reason: str) -> tuple[HTTPStatus, bytes]:
        self._state.rejections.append(reason)
        return status, to_json({"error": reason})
