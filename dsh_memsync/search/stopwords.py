"""Words that say how something is asked, and not what about. They are indexed, and left out of queries."""

import re

ENGLISH = frozenset(
    re.findall(
        r"\w+",
        """a about after again all also am an and any are as at be been before being both but by can could
        did do does doing done each for from had has have having he her here hers him his how i if in into is
        it its just many may me might more most much must my no nor not of on once only or other our ours out
        over own please same shall she should so some such than that the their theirs them then there these
        they this those through to too up us very was we were what when where which while who whom whose why
        will with would you your yours d ll m re s t ve didn doesn don isn wasn""",
    )
)

CHINESE_WORDS = re.compile(
    "为什么|什么样|什么时候|怎么样|是不是|有没有|能不能|什么|怎么|怎样|如何|为何|何时|哪里|哪儿|哪些|哪个|哪一|多少|是否"
    "|请问|帮我|一下|一个|这个|那个|这些|那些|我们|你们|他们"
)
CHINESE_CHARACTERS = frozenset("的了是在有和与及或被把吗呢吧啊呀么哪谁这那我你他她它也都就请")
"""These are parts of other words too, so a pair that holds one still counts if the memory has it."""
