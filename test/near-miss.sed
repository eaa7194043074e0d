# Puts each line that follows `// NEAR:` in place of the line before it. A rewrite that takes the
# test's graphs must leave the result alone, since that means something else.
$!N
s|.*\n *// NEAR: ||
P
D
