/* Only graft's own names, so that no inline function of oneDNN's or protobuf's meets another copy. */
{
  global:
    graft_*;
    _ZN5graft*;
    _ZNK5graft*;
    _ZN[KRO][RO]5graft*;
    _ZN[RO]5graft*;
    _ZZN5graft*;
    _ZGVZN5graft*;
    _ZT[VIS]N5graft*;
  local:
    *;
};
