#pragma once

namespace troupe {

/// What a connection carries now: `http` becomes `sse` for the length of a stream.
enum class Transport { http, sse, websocket };

}  // namespace troupe
