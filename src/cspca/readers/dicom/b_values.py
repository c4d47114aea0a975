"""Where each maker keeps a diffusion image's b-value."""

import re
from dataclasses import dataclass

from cspca.readers.dicom.headers import Header

GE_OFFSET = 10**9
SIEMENS_SEQUENCE = re.compile(r"ep_b(\d+)(t|#\d+)?$")
"""Such as `*ep_b800t`. Maps and calculated images have a range there, which is not their own b-value."""
TOSHIBA_COMMENT = re.compile(r"^b=(\d+)")
BLOCKS = range(0x10, 0x18)


@dataclass(frozen=True, kw_only=True)
class PrivateElement:
    manufacturer: str
    creator: str
    group: int
    offset: int
    vr: str

    @property
    def tags(self) -> dict[int, int]:
        """The element's tag in each block that it may lie in, by the tag of the block's creator."""
        return {self.group << 16 | block: self.group << 16 | block << 8 | self.offset for block in BLOCKS}

    def numbers(self, header: Header) -> tuple[float, ...]:
        """Its values in its creator's block or, if an anonymiser took the creator, in a file of its maker."""
        for creator_tag, tag in self.tags.items():
            if tag not in header.tags:
                continue
            creator = header.text(creator_tag).upper()
            is_its_make = header.text("Manufacturer").upper().startswith(self.manufacturer)
            if creator == self.creator or (is_its_make and not creator):
                return header.numbers(tag, vr=self.vr)
        return ()


SIEMENS = PrivateElement(manufacturer="SIEMENS", creator="SIEMENS MR HEADER", group=0x0019, offset=0x0C, vr="IS")
PHILIPS = PrivateElement(manufacturer="PHILIPS", creator="PHILIPS IMAGING DD 001", group=0x2001, offset=0x03, vr="FL")
GE = PrivateElement(manufacturer="GE", creator="GEMS_PARM_01", group=0x0043, offset=0x39, vr="IS")
UIH = PrivateElement(manufacturer="UIH", creator="IMAGE PRIVATE HEADER", group=0x0065, offset=0x09, vr="FD")
PRIVATE_TAGS = [tag for element in (SIEMENS, PHILIPS, GE, UIH) for pair in element.tags.items() for tag in pair]
KEYWORDS = ("DiffusionBValue", "SequenceName", "ImageComments", "Manufacturer")


def read_b_value(header: Header, *, may_be_diffusion: bool) -> int | None:
    """In s/mm², if it is known.

    GE keeps other things in its element for other sequences, and Philips does not mark diffusion as echo-planar.
    """
    values = header.numbers("DiffusionBValue") or SIEMENS.numbers(header) or PHILIPS.numbers(header)
    values = values or UIH.numbers(header)
    if not values and may_be_diffusion:
        values = GE.numbers(header)
    if values:
        return round(values[0]) % GE_OFFSET if 0 <= values[0] < 10 * GE_OFFSET else None
    named = SIEMENS_SEQUENCE.search(header.text("SequenceName")) or TOSHIBA_COMMENT.search(header.text("ImageComments"))
    return int(named[1]) if named else None
