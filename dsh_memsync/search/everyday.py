"""Words that anyone uses about anything. A small memory can hold one only once, and take it for rare."""

import re

from dsh_memsync.search import stopwords
from dsh_memsync.search.tokens import pieces, terms

_PLEASANTRIES = """
    ok okay yes yeah yep nope sure thanks thx lot great good nice cool fine perfect awesome excellent right
    got go ahead keep continue proceed next try sounds looks makes sense works really helpful appreciate
    hi hello hey bye morning night sorry well now let hmm oh wow
"""
_COMMONEST = """
    add allow appear ask become begin believe break bring build call carry change check choose close come
    compare consider create cut decide describe end expect explain fail fall feel find finish fix follow
    forget found generate give happen hear help hold hope include know learn leave left like list live lose
    love mean meet miss move need offer open pass pay pick plan play provide put reach read remember remove
    return run saw say see seem send set share show sit speak spend stand start stay stop take talk tell
    think turn understand use wait want watch wish write
    able almost already always another anything anyone around away back bad best better big bigger clear
    different early easy else enough even ever every everything exactly far fast few first free full half
    hard high important large last later least less little long low main maybe never new nothing often old
    possible pretty quick quite ready real second several short simple since slow small something soon still
    super together true until usually whole within without wrong yet
    one two three today tomorrow yesterday day week month year time minute hour moment
    answer bit case example fact idea issue kind line man name number part people person place point problem
    question reason result side sort step stuff thing type way word world
"""
_SMALL_TALK = frozenset(terms(_PLEASANTRIES))
EVERYDAY_TERMS = _SMALL_TALK | frozenset(terms(_COMMONEST))

_CHINESE_SMALL_TALK = re.compile(
    "没问题|继续|接着|谢谢|感谢|多谢|非常|辛苦|可以|收到|明白|知道|了解|不错|没错|这样|再试|一次|下一步|开始|一下|帮助"
    "|[好行对嗯哦噢哈太很不再]"
)


def is_small_talk(sentence: str) -> bool:
    """Whether it only greets, thanks, agrees or says to go on."""
    return all(
        word in stopwords.ENGLISH or _SMALL_TALK.issuperset(terms(word))
        if word
        else stopwords.CHINESE_CHARACTERS.issuperset(_CHINESE_SMALL_TALK.sub("", run))
        for run, word in pieces(sentence)
    )
