"""Integrations: one file for each, with its settings and how it sends one event. The daemon queues and retries."""

from stillyou.actions.caep import Caep
from stillyou.actions.command import Command
from stillyou.actions.home_assistant import HomeAssistant
from stillyou.actions.json_lines import JsonLines
from stillyou.actions.notification import Notification
from stillyou.actions.webhook import Webhook

AnyIntegration = Webhook | Caep | HomeAssistant | JsonLines | Notification | Command
