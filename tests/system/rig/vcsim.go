// govmomi's vCenter simulator: vcsim HOST:PORT PEM_FILE USER PASSWORD
package main

import (
	"crypto/tls"
	"log"
	"net/url"
	"os"

	"github.com/vmware/govmomi/simulator"
	"github.com/vmware/govmomi/vim25/methods"
	"github.com/vmware/govmomi/vim25/soap"
	"github.com/vmware/govmomi/vim25/types"
)

// The simulator checks no privileges, so one VM refuses by itself.
type forbidden struct{ simulator.VirtualMachine }

func (vm *forbidden) ReconfigVMTask(*types.ReconfigVM_Task) soap.HasFault {
	fault := &types.NoPermission{Object: vm.Self, PrivilegeId: "VirtualMachine.Config.AdvancedConfig"}
	return &methods.ReconfigVM_TaskBody{Fault_: simulator.Fault("", fault)}
}

func main() {
	model := simulator.VPX()
	model.Datacenter, model.Folder, model.App, model.Autostart = 2, 1, 1, false
	if err := model.Create(); err != nil {
		log.Fatal(err)
	}
	for _, entity := range simulator.Map.All("VirtualMachine") {
		switch vm := entity.(*simulator.VirtualMachine); vm.Name {
		case "DC0_H0_VM1", "DC1_H0_VM1":
			vm.Name = "twin"
		case "DC0_C0_RP0_VM0":
			vm.Name = "a%2fb <&>"
		case "DC0_C0_RP0_VM1":
			vm.Name = "forbidden"
			simulator.Map.Put(&forbidden{*vm})
		}
	}
	certificate, err := tls.LoadX509KeyPair(os.Args[2], os.Args[2])
	if err != nil {
		log.Fatal(err)
	}
	model.Service.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}}
	model.Service.Listen = &url.URL{Host: os.Args[1], User: url.UserPassword(os.Args[3], os.Args[4])}
	model.Service.NewServer()
	select {}
}
