"""Translation tables for characters that word processors, PDFs and East Asian keyboards substitute for ASCII.

NFKC normalization is unsuitable, because it converts 10² to 102, and s₁ to s1.
"""

SPACES_TO_ASCII = dict.fromkeys([0xA0, *range(0x2000, 0x200B), 0x202F, 0x205F, 0x3000], " ")
FULL_WIDTH_TO_ASCII = {code_point: chr(code_point - 0xFEE0) for code_point in range(0xFF01, 0xFF5F)}
DASHES_TO_ASCII = dict.fromkeys(map(ord, "−‐‑‒–—―⁃˗﹘﹣－➖"), "-")
