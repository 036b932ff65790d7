"""OpenAI's transcription protocols: the file route and the Realtime API."""
