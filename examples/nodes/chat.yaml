parameters:
  webhook:
    type: secret
    value: ${CHAT_WEBHOOK}
