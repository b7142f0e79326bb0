package verdict

import (
	"net/netip"
	"slices"
	"testing"

	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// sharers is a world in which the Services web and mail share an address, under the Local policy.
type sharers struct {
	*world
	// podOn has the node of each Service's pod, if it has one.
	podOn map[string]string
}

func (s sharers) Record(key view.Key) *view.ServiceRecord {
	record, service := *s.web, *s.web.Service
	service.Key, service.UID, service.Local, service.Addresses = key, key.Name, true, []netip.Addr{first}
	record.Key, record.Service = key, &service
	record.Spec.Annotations = map[string]string{config.SharingAnnotation: "key"}
	return &record
}

func (s sharers) Endpoints(key view.Key, _ view.Family) view.Endpoints {
	if s.podOn[key.Name] == "" {
		return view.Endpoints{}
	}
	return view.Endpoints{Best: view.Ready, ByNode: map[string]view.Health{s.podOn[key.Name]: view.Ready}}
}

func TestAChangeReachesOtherHoldersOnlyIfItMovesTheirAddress(t *testing.T) {
	s := sharers{newWorld(), map[string]string{"web": "birch", "mail": "birch"}}
	web, mail := view.Key{Namespace: "shop", Name: "web"}, view.Key{Namespace: "shop", Name: "mail"}
	e := NewEvaluator(s, Options{})
	expect := func(changes Changes, want ...string) {
		t.Helper()
		verdicts, _ := e.Update(changes, start)
		var got []string
		for _, v := range verdicts {
			got = append(got, v.Record.Key.Name+" "+string(v.Why.Reason))
		}
		if slices.Sort(got); !slices.Equal(got, want) {
			t.Errorf("got the verdicts %q, want %q", got, want)
		}
	}
	expect(Changes{Cluster: true, Services: []view.Key{mail, web}}, "mail Announced", "web Announced")
	expect(Changes{Services: []view.Key{web}}, "web Announced")
	// mail comes first, by its name, and stays served.
	s.podOn["web"] = "cedar"
	expect(Changes{Services: []view.Key{web}}, "mail Announced", "web NoLocalEndpoint")
	s.podOn["web"] = "birch"
	expect(Changes{Services: []view.Key{web}}, "mail Announced", "web Announced")
	// The address stays announced for mail, and web's clients get nowhere.
	delete(s.podOn, "web")
	expect(Changes{Services: []view.Key{web}}, "web NoEndpoints")
}
