#compdef feedd feedctl
# Verbs and flags are read from --help, and so stay true.

local -a help verbs given flags
local line match mbegin mend wrap=$'\n   '
local text="$(_call_program help $words[1] --help 2>/dev/null)"
help=(${(f)${text//$wrap/ }})
for line in $help; do
  if [[ $line == (#b)'  '([a-z][a-z-]#)' '##(*) ]]; then
    verbs+=("$match[1]:${match[2]#*: }")
    (( ${${words[2,CURRENT-1]}[(Ie)$match[1]]} )) || continue
    given+=($line)
  fi
  while [[ $line == (#b)(*)(--[a-z][a-z-]#)(' '[A-Z]##|)(*) ]]; do
    line=$match[1]
    case $match[2]$match[3] in
    (--io\ *) flags+=('--io=:backend:(uring threads)') ;;
    (--simd\ *) flags+=('--simd=:level:(scalar neon avx2 avx512)') ;;
    (*\ DIR) flags+=("$match[2]=:directory:_files -/") ;;
    (*\ FILE) flags+=("$match[2]=:file:_files") ;;
    (*\ *) flags+=("$match[2]=:${(L)match[3]# }: ") ;;
    (*) flags+=($match[2]) ;;
    esac
  done
done

(( $#verbs )) && flags+=('1:verb:{_describe verb verbs}')
[[ $given == *PATH* ]] && flags+=('*:dataset:_files')
_arguments ${(u)flags}
