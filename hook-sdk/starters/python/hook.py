from heatshield_hook import Deployment, Outputs


def apply(deployment: Deployment) -> Outputs:
    name = deployment.input("name", str)
    return {"greeting": f"Hello, {name}!"}
