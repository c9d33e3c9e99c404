import torch


class Pattern(torch.nn.Module):
    def forward(self, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        return x + -y


class Replacement(torch.nn.Module):
    def forward(self, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        return x - y


example = (torch.ones(2), torch.ones(2))
torch.export.save(torch.export.export(Pattern(), example), "pattern.pt2")
torch.export.save(torch.export.export(Replacement(), example), "replacement.pt2")
