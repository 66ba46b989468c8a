"""English forms that no stemmer joins. "Where did I buy it?" must find "bought".

Forms that are common words of their own (left, saw, found, rose) are not here.
"""

_FORMS = """
    become became; begin began begun; break broke broken; bring brought; build built; buy bought;
    catch caught; choose chose chosen; come came; draw drew drawn; drink drank drunk; drive drove driven;
    eat ate eaten; fall fell fallen; feed fed; feel felt; fight fought; fly flew flown;
    forget forgot forgotten; freeze froze frozen; get got gotten; give gave given; go went gone goes;
    grow grew grown; hear heard; hide hid hidden; hold held; keep kept; know knew known; lend lent; lose lost;
    make made; mean meant; meet met; pay paid; ride rode ridden; run ran; say said; see seen; sell sold;
    send sent; show shown; sing sang sung; sit sat; sleep slept; speak spoke spoken; spend spent; stand stood;
    steal stole stolen; swim swam swum; take took taken; teach taught; tell told; think thought;
    throw threw thrown; understand understood; wake woke woken; wear wore worn; win won; write wrote written;
    child children; foot feet; man men; mouse mice; tooth teeth; wife wives; woman women
"""

BASE_FORMS = {form: group.split()[0] for group in _FORMS.split(";") for form in group.split()[1:]}
