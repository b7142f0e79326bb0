package config

import (
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"go4.org/netipx"

	"github.com/fairlead-lb/fairlead/internal/config/document"
	"github.com/fairlead-lb/fairlead/internal/reason"
)

const addressForms = "write an address, a CIDR such as 192.0.2.0/28, or a range such as 192.0.2.10-192.0.2.20"

// maxEntryLength is ten times the longest range.
const maxEntryLength = 1000

// mistake says what is wrong with an address, in words that follow the quoted text.
type mistake struct{ cause, fix string }

func (m *mistake) why(cause reason.Reason, text string) *reason.Why {
	if m == nil {
		return nil
	}
	return &reason.Why{Reason: cause, Detail: document.Quote(text) + " " + m.cause, Fix: m.fix}
}

// ParseRange reads an address, a CIDR or a range as people type it. It returns invalid if the text has no sure meaning,
// and a warning if the meaning may not be the one intended.
func ParseRange(text string) (r netipx.IPRange, warning, invalid *reason.Why) {
	e, unclear := parseBlock(text)
	if unclear != nil {
		return r, nil, unclear.why(InvalidAddress, text)
	}
	var odd *mistake
	switch {
	case e.prefix.IsValid() && e.prefix != e.prefix.Masked():
		odd = &mistake{
			fmt.Sprintf("has host bits set, and means all of %s (%s)", e.prefix.Masked(), e.span),
			fmt.Sprintf("write %s if you mean that, or else a range such as %s-%s", e.prefix.Masked(), e.prefix.Addr(),
				e.span.To()),
		}
	case e.maskedEnds:
		odd = &mistake{"has a mask on a range, which is ignored", "write " + e.span.String()}
	}
	return e.span, odd.why(DoubtfulAddress, text), nil
}

// parseOneAddress reads text that should name a single address. A mask after a host's address is ignored, with a
// warning.
func parseOneAddress(text string) (addr netip.Addr, warning, invalid *mistake) {
	e, invalid := parseBlock(text)
	switch {
	case invalid != nil:
		if invalid.fix == addressForms {
			invalid.fix = "write one address, such as 192.0.2.10 or 2001:db8::10"
		}
		return addr, nil, invalid
	case e.span.From() == e.span.To():
		return e.span.From(), nil, nil
	case e.prefix.IsValid() && e.prefix != e.prefix.Masked():
		return e.prefix.Addr(), &mistake{"has a mask, which is ignored", "write " + e.prefix.Addr().String()}, nil
	}
	return addr, nil, &mistake{fmt.Sprintf("is %s addresses", RangeSize(e.span)), "write just one"}
}

// block is a parsed address, CIDR or range.
type block struct {
	span netipx.IPRange
	// prefix is valid for a CIDR, and keeps its host bits.
	prefix     netip.Prefix
	maskedEnds bool
}

var (
	variable   = regexp.MustCompile(`\$[{(A-Za-z_]|\{\{|\{%|<[^<>]+>|^%\w+%$|^__\w+__$|^@\w+@$`)
	padding    = regexp.MustCompile(`[ '"]*([-/])[ '"]*| *(\.) *`)
	lastOctet  = regexp.MustCompile(`^\.?[0-9]+$`)
	lastGroup  = regexp.MustCompile(`^[0-9A-Fa-f]{1,4}$`)
	dottedQuad = regexp.MustCompile(`^[0-9]*\.[0-9.]*$`)
)

// HasVariable reports whether a text has a variable or a placeholder of any common template tool.
func HasVariable(text string) bool { return variable.MatchString(text) }

// tidy undoes what word processors, web pages and nested quoting do to a text.
func tidy(text string) string {
	return strings.Trim(strings.Map(func(r rune) rune {
		switch {
		case unicode.IsSpace(r):
			return ' '
		case unicode.Is(unicode.Dash, r):
			return '-'
		case unicode.Is(unicode.Quotation_Mark, r):
			return '"'
		case unicode.Is(unicode.Cf, r):
			return -1
		}
		return r
	}, text), ` "`)
}

func parseBlock(text string) (block, *mistake) {
	if len(text) > maxEntryLength {
		return block{}, &mistake{"is too long to be an address, a CIDR or a range", "give each an entry of its own"}
	}
	text = tidy(text)
	if variable.MatchString(text) {
		return block{},
			&mistake{"looks like an unexpanded variable", "have your template tool fill it in, or write the address"}
	}
	text = padding.ReplaceAllString(text, "$1$2")
	switch {
	case text == "":
		return block{}, &mistake{"is empty", addressForms}
	case strings.ContainsAny(text, ",;"):
		return block{}, &mistake{"has a comma or a semicolon", "give each address, CIDR or range an entry of its own"}
	case strings.Contains(text, " "):
		return block{}, &mistake{"has a space within it",
			"join a range's ends with a dash, and give each range an entry of its own"}
	case strings.Count(text, "-") > 1:
		return block{}, &mistake{"has more than one dash", addressForms}
	}
	if first, last, isRange := strings.Cut(text, "-"); isRange {
		return parseEnds(first, last)
	}
	prefix, masked, invalid := parseMasked(text)
	e := block{span: netipx.RangeOfPrefix(prefix)}
	if masked {
		e.prefix = prefix
	}
	return e, invalid
}

func parseEnds(first, last string) (block, *mistake) {
	if first == "" || last == "" {
		return block{}, &mistake{"lacks one end of the range", addressForms}
	}
	from, fromMasked, invalid := parseMasked(first)
	if invalid != nil {
		return block{}, invalid
	}
	to, toMasked, invalid := parseMasked(completeEnd(from.Addr(), last))
	switch {
	case invalid != nil:
		return block{}, invalid
	case from.Addr().Is4() != to.Addr().Is4():
		return block{}, &mistake{"mixes IPv4 and IPv6", "give each family an entry of its own"}
	case to.Addr().Less(from.Addr()):
		return block{}, &mistake{
			fmt.Sprintf("is reversed: the start, %s, is after the end, %s", from.Addr(), to.Addr()),
			"put the lower address first",
		}
	}
	return block{span: netipx.IPRangeFrom(from.Addr(), to.Addr()), maskedEnds: fromMasked || toMasked}, nil
}

// completeEnd spells out a range's end that gives only the last octet, or the last group of an IPv6 address.
func completeEnd(start netip.Addr, end string) string {
	short, _, _ := strings.Cut(end, "/")
	full := start.StringExpanded()
	switch {
	case start.Is4() && lastOctet.MatchString(short):
		return full[:strings.LastIndex(full, ".")+1] + strings.TrimPrefix(end, ".")
	case start.Is6() && lastGroup.MatchString(short):
		return full[:strings.LastIndex(full, ":")+1] + end
	}
	return end
}

// parseMasked reads an address with or without a prefix length. IPv4 in IPv6 spelling comes out as IPv4.
func parseMasked(text string) (prefix netip.Prefix, masked bool, invalid *mistake) {
	text, mask, masked := strings.Cut(text, "/")
	if strings.HasPrefix(text, "[") && strings.HasSuffix(text, "]") {
		text = text[1 : len(text)-1]
	}
	addr, err := netip.ParseAddr(text)
	if err != nil {
		return prefix, false, diagnose(text)
	}
	if addr.Zone() != "" {
		return prefix, false, &mistake{"has an interface's name after %", "remove that part"}
	}
	bits := addr.BitLen()
	if masked {
		if bits, invalid = parseLength(mask, addr.BitLen()); invalid != nil {
			return prefix, false, invalid
		}
	}
	if addr.Is4In6() {
		const mappedBits = 96
		if bits < mappedBits {
			return prefix, false, &mistake{"is IPv4 in IPv6 spelling, with a prefix that reaches beyond IPv4",
				"write it as IPv4"}
		}
		addr, bits = addr.Unmap(), bits-mappedBits
	}
	return netip.PrefixFrom(addr, bits), masked, nil
}

func parseLength(mask string, longest int) (int, *mistake) {
	if bits, err := strconv.ParseUint(mask, 10, 8); err == nil && int(bits) <= longest {
		return int(bits), nil
	}
	if dotted, err := netip.ParseAddr(mask); err == nil {
		if ones, size := net.IPMask(dotted.AsSlice()).Size(); size == longest {
			return 0, &mistake{"has a netmask in place of a prefix length", fmt.Sprintf("write /%d", ones)}
		}
	}
	return 0, &mistake{"has the prefix length " + document.Quote(mask),
		fmt.Sprintf("use a number from 0 to %d", longest)}
}

// diagnose finds the reason that a text is not an address.
func diagnose(text string) *mistake {
	if withPort, err := netip.ParseAddrPort(text); err == nil {
		return &mistake{"has a port", "write " + withPort.Addr().WithZone("").String()}
	}
	switch {
	case strings.Contains(text, "*"):
		return &mistake{"has a wildcard", addressForms}
	case strings.Count(text, "::") > 1:
		return &mistake{`has "::" more than once`, "spell out one run of zeros"}
	case strings.Count(text, ":") > 1:
		return &mistake{"is not valid IPv6", `write eight groups of up to four hex digits, or fewer around one "::"`}
	case !dottedQuad.MatchString(text):
		return &mistake{"is not an IP address", addressForms}
	}
	octets := strings.Split(text, ".")
	for _, octet := range octets {
		if len(octet) > 1 && octet[0] == '0' {
			return &mistake{"has the octet " + document.Quote(octet) + ", whose leading zero some tools read as octal",
				"remove the zero"}
		}
		if _, err := strconv.ParseUint(octet, 10, 8); err != nil && len(octets) == net.IPv4len {
			return &mistake{"has the octet " + document.Quote(octet), "use a number from 0 to 255"}
		}
	}
	return &mistake{fmt.Sprintf("has an address with %d octets", len(octets)), "write all four"}
}
