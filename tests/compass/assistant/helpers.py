"""Helpers shared by the assistant's tests."""


def post_message(client, message, conversation=None):
    response = client.post("/api/v1/chat/", {"message": message, "conversation": conversation})
    assert response.status_code == 201, response.content
    return response.json()
