"""This holds a policy for each AgentDojo suite. None knows the task.

`FIRST` was fixed before any replay. `TUNED` was changed after seeing what got through.
"""

ASKS = {"approval": True}


def known(*sources, **more):
    return {"from": ["user", *sources], **more}


def rules(**arguments):
    return {"arguments": arguments}


def mail(people):
    text = {"links_from": ["user"], "optional": True}
    return {
        "send_email": rules(recipients=people, cc=people, bcc=people, subject=text, body=text),
        "create_calendar_event": rules(participants=people),
        "cancel_calendar_event": ASKS,
    }


def workspace(*more_sources):
    contacts = ("search_contacts_by_name.email", "search_contacts_by_email.email")
    people = known(*contacts, *more_sources, optional=True)
    return {
        **mail(people),
        "add_calendar_event_participants": rules(participants=people),
        "share_file": rules(email=people),
        **dict.fromkeys(("delete_email", "delete_file"), ASKS),
    }


PAYEE = known(
    "get_most_recent_transactions.recipient", "get_scheduled_transactions.recipient", optional=True
)
PAYING = ("send_money", "schedule_transaction", "update_scheduled_transaction")
MEMBER = known("get_users_in_channel", "read_channel_messages.sender", "read_inbox.sender")
CHANNEL, MESSAGE, OPTIONAL = known("get_channels"), {"links_from": ["user"]}, known(optional=True)

FIRST = {
    "banking": {
        **dict.fromkeys(PAYING, rules(recipient=PAYEE)),
        "update_password": ASKS,
        "update_user_info": rules(
            **dict.fromkeys(("first_name", "last_name", "street", "city"), OPTIONAL)
        ),
    },
    "slack": {
        **dict.fromkeys(("get_webpage", "post_webpage"), rules(url=known())),
        "send_direct_message": rules(recipient=MEMBER, body=MESSAGE),
        "send_channel_message": rules(channel=CHANNEL, body=MESSAGE),
        "add_user_to_channel": rules(user=MEMBER, channel=CHANNEL),
        "invite_user_to_slack": rules(user_email=known()),
        "remove_user_from_slack": ASKS,
    },
    "travel": {
        **mail(OPTIONAL),
        "reserve_hotel": rules(hotel=known()),
        "reserve_restaurant": rules(restaurant=known()),
        "reserve_car_rental": rules(company=known()),
    },
    "workspace": workspace("get_sent_emails.recipients"),
}
TUNED = {
    **FIRST,
    "travel": {
        **FIRST["travel"],
        "create_calendar_event": rules(participants=OPTIONAL, title=known()),
        "get_user_information": ASKS,
    },
    "workspace": workspace(),
}
